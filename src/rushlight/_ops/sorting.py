"""Ops that order elements. NumPy finds the positions, and a gather fetches the values.

Every sort is stable, and NaN counts as higher than any number.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import wrap_dim
from rushlight._names import rules
from rushlight._ops import elementwise, extremes, gathering
from rushlight._ops.results import TYPES, Result, result_type
from rushlight._ops.table import op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

for _name in ("kthvalue", "median", "mode", "nanmedian", "sort", "topk"):
    result_type(_name)


def _ranks(x: np.ndarray, descending: bool) -> np.ndarray:
    """Return integers whose ascending order is the order wanted, with NaN in its place."""
    if x.dtype.kind == "f":
        integer = np.dtype(f"i{x.itemsize}")
        highest = np.iinfo(integer).max
        bits = x.view(integer)
        x = np.where(np.isnan(x), highest, np.where(bits < 0, -(bits & highest), bits))
    return ~x if descending else x


def top_positions(x: np.ndarray, count: int, largest: bool) -> np.ndarray:
    """Return the first ``count`` positions of a stable sort of each row, without sorting it all."""
    ranks = _ranks(x, largest)
    if count == 1:
        return ranks.argmin(-1, keepdims=True)
    if 2 * count > x.shape[-1]:
        return ranks.argsort(-1, kind="stable")[..., :count]
    last = np.partition(ranks, count - 1, -1)[..., count - 1 : count]
    chosen = ranks <= last
    if np.count_nonzero(chosen) > last.size * count:  # Of those tied for last, the earliest stay.
        tied = ranks == last
        room = count - (ranks < last).sum(-1, keepdims=True)
        chosen &= ~tied | (tied.cumsum(-1) <= room)
    positions = np.flatnonzero(chosen).reshape(*x.shape[:-1], count) % x.shape[-1]
    order = np.take_along_axis(ranks, positions, -1).argsort(-1, kind="stable")
    return np.take_along_axis(positions, order, -1)


def _positions_rule(input: Layout, *, dim: int, count: int, descending: bool) -> Signature:
    shape = tuple(count if at == dim else size for at, size in enumerate(input.shape))
    return Signature(shape, dtypes.int64, [input.dtype])


def _first_in_order(x: Array, *, dim: int, count: int, descending: bool) -> Array:
    return top_positions(x.swapaxes(dim, -1), count, descending).swapaxes(dim, -1)


# One function under two names, so that the counters say which op fell back.
@formula(_positions_rule, lowered=False)
def _sort(x: Array, **options: Any) -> Array:
    return _first_in_order(x, **options)


@formula(_positions_rule, lowered=False)
def _topk(x: Array, **options: Any) -> Array:
    return _first_in_order(x, **options)


def _dim_and_size(name: str, input: Tensor, dim: int) -> tuple[int, int]:
    if input.dtype.is_complex:
        raise elementwise.UnsupportedDtypeError(f"{name}: complex numbers have no order")
    dim = wrap_dim(dim, input.ndim)
    return dim, input.shape[dim] if input.ndim else 1


def _picked(name: str, input: Tensor, dim: int, indices: Tensor) -> Result:
    """Like ``gather``, for positions that need no check."""
    if not input.ndim:
        return TYPES[name]((input.clone(), indices))
    axes = gathering.all_but(dim, input.ndim)
    return TYPES[name]((gathering.take_at(input, [indices], axes, tuple(indices.shape)), indices))


@op(grads={}, names=rules.keep)
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> Tensor:
    """Return the positions that sort ``input`` along ``dim``."""
    dim, size = _dim_and_size("sort", input, dim)
    if not input.ndim:
        return input.new_zeros((), dtype=dtypes.int64)
    return _sort(input, dim=dim, count=size, descending=bool(descending))


@op(names=rules.keep)
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> Result:
    """Return the elements in order along ``dim``, and the positions that they came from."""
    return _picked("sort", input, wrap_dim(dim, input.ndim), argsort(input, dim, descending))


@op(names=rules.keep)
def msort(input: Tensor) -> Tensor:
    """Return the elements in order along the first dim."""
    return sort(input, 0).values


@op(names=rules.keep)
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Result:
    """Return the ``k`` largest or smallest elements along ``dim``, in order, and where they are."""
    (dim, size), k = _dim_and_size("topk", input, dim), operator.index(k)
    if not 0 <= k <= size:
        raise RuntimeError(f"topk: k is {k}, which is out of range for a dim of size {size}")
    if input.dtype is dtypes.bool_:
        raise RuntimeError("topk does not support torch.bool")
    if not input.ndim:
        return TYPES["topk"](sort(input))
    return _picked("topk", input, dim, _topk(input, dim=dim, count=k, descending=bool(largest)))


def _one_of(name: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> Result:
    found = _picked(name, input, dim, indices)
    return found if keepdim else TYPES[name](each.squeeze(dim) for each in found)


def _kth_position(input: Tensor, k: int, dim: int) -> Tensor:
    order = argsort(input, dim)
    return order.narrow(dim, k - 1, 1).clone() if input.ndim else order


def _dim_with_elements(name: str, input: Tensor, dim: int) -> tuple[int, int]:
    elementwise.check_kind(name, input.dtype, elementwise.REALS.accepts)
    dim, size = _dim_and_size(name, input, dim)
    if not size:
        raise IndexError(f"{name}: cannot reduce a dim of size zero")
    return dim, size


@op(names=rules.remove)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Result:
    """Return the ``k``-th smallest element along ``dim``, counting from 1, and where it is."""
    dim, size = _dim_with_elements("kthvalue", input, dim)
    if not 1 <= k <= size:
        raise RuntimeError(f"kthvalue: k is {k}, which is out of range for a dim of size {size}")
    return _one_of("kthvalue", input, dim, _kth_position(input, k, dim), keepdim)


@op(grads={"input": extremes.shared_by_equals})
def _median(input: Tensor, along_dim: Any) -> Tensor:
    if not input.numel():
        return input.new_full((), math.nan, dtype=dtypes.float32).to(input.dtype)
    return along_dim(input.reshape(-1), 0).values


@op(names=rules.remove)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return the middle element, the lower of two, or NaN if there is one; with ``dim``, where."""
    if dim is None:
        return _median(input, median)
    dim, size = _dim_with_elements("median", input, dim)
    has_nan, first_nan = input.isnan().max(dim, keepdim=True)
    middle = _kth_position(input, (size + 1) // 2, dim)
    return _one_of("median", input, dim, first_nan.where(has_nan, middle), keepdim)


@op(names=rules.remove)
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Like ``median``, with NaNs left out unless there is nothing else."""
    if dim is None:
        return _median(input, nanmedian)
    dim, _ = _dim_with_elements("nanmedian", input, dim)
    rank = ((~input.isnan()).sum(dim, keepdim=True) - 1).clamp_min(0) // 2
    middle = _picked("nanmedian", argsort(input, dim), dim, rank).values
    return _one_of("nanmedian", input, dim, middle, keepdim)


@formula(_positions_rule, lowered=False)
def _mode(x: Array, *, dim: int, count: int, descending: bool) -> Array:
    """Return where the first of the longest runs in each sorted row ends."""
    rows = x.swapaxes(dim, -1)
    order = _ranks(rows, descending).argsort(-1, kind="stable")
    rows, places = np.take_along_axis(rows, order, -1), np.arange(rows.shape[-1])
    starts = np.maximum.accumulate(np.where(rows != np.roll(rows, 1, -1), places, 0), -1)
    ends = (places - starts).argmax(-1, keepdims=True)
    return np.take_along_axis(order, ends, -1).swapaxes(dim, -1)


@op(names=rules.remove)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Result:
    """Return the smallest of the most frequent elements along ``dim``, and where it last occurs."""
    dim, size = _dim_and_size("mode", input, dim)
    if not size:
        raise IndexError("mode: cannot reduce a dim of size zero")
    last = _mode(input, dim=dim, count=1, descending=False) if input.ndim else argsort(input)
    return _one_of("mode", input, dim, last, keepdim)
