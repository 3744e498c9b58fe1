"""Ops that count or look up values. Those that count read their input at the call."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rushlight._core import dtypes, prims
from rushlight._core.counters import count_fallback
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.names import Names
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._names.use import Use
from rushlight._ops import elementwise, factories
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor import host
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Number, Tensor


def contents(name: str, tensor: Tensor) -> np.ndarray:
    """Read a tensor that only the host can work on, which counts as a fallback."""
    count_fallback(name)
    return tensor._storage.read(tensor._layout)


def _no_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("unique, unique_consecutive and bincount have no derivative")


def _unique_names(use: Use) -> list[Names]:
    """Slices keep their dims, but elements are listed in a new one."""
    is_flat = use["dim"] is None
    listed = () if is_flat else (use.names[use.dim()],)
    inverse = [use.names if is_flat else listed] if use["return_inverse"] else []
    return [() if is_flat else use.names, *inverse, listed]


@op(grads={"input": _no_derivative}, names=_unique_names)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct elements, or slices along ``dim``, in order. NaNs are all distinct.

    On request, also return where each original is in that result, and how often each occurs.
    """
    elementwise.check_kind("unique", input.dtype, elementwise.ORDERED.accepts)
    if dim is not None:
        input.size(dim)  # Refuses a dim that does not exist.
    array = prims.cast(contents("unique", input), dtypes.widened(input.dtype))
    values, inverse, totals = np.unique(
        array, return_inverse=True, return_counts=True, axis=dim, equal_nan=False
    )
    results = [prims.cast(values, input.dtype)]
    if return_inverse:
        results.append(inverse.reshape(input.shape if dim is None else -1))
    if return_counts:
        results.append(totals)
    tensors = tuple(host.adopt(each.copy(), input.device) for each in results)
    return tensors if len(tensors) > 1 else tensors[0]


@op(grads={"input": _no_derivative}, names=_unique_names)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like ``unique``, but only merge runs of equal neighbours, which keep their order."""
    if dim is not None and input.size(dim) and not input.numel():
        raise RuntimeError("unique_consecutive: slices with no elements cannot be compared")
    array = contents("unique_consecutive", input)
    items = array.reshape(-1) if dim is None else np.moveaxis(array, dim, 0)
    is_first = np.ones(len(items), bool)
    is_first[1:] = (items[1:] != items[:-1]).any(tuple(range(1, items.ndim)))
    results = [np.moveaxis(items[is_first], 0, dim or 0)]
    if return_inverse:
        results.append((is_first.cumsum() - 1).reshape(input.shape if dim is None else -1))
    if return_counts:
        results.append(np.diff(np.flatnonzero(is_first), append=len(items)))
    tensors = tuple(host.adopt(each.copy(), input.device) for each in results)
    return tensors if len(tensors) > 1 else tensors[0]


@op(grads={"weights": _no_derivative}, names=rules.unify_and_drop)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Return how often each integer from 0 up occurs, or the sum of the weights where it does."""
    if input.ndim != 1 or (input.numel() and input.dtype._kind != dtypes.INTEGER):
        raise RuntimeError(
            f"bincount: expected a vector of integers, not {input.dtype} {list(input.shape)}"
        )
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount: weights {list(weights.shape)} do not match the input")
    bins = contents("bincount", input)
    if operator.index(minlength) < 0 or (bins < 0).any():
        raise RuntimeError("bincount: neither the input nor minlength may be negative")
    if not bins.size:
        return input.new_zeros(minlength, dtype=dtypes.int64)
    length = max(minlength, int(bins.max()) + 1)
    if weights is None:
        totals, weights = input.new_zeros(length, dtype=dtypes.int64), input.new_ones(())
    else:
        dtype = dtypes.float32 if weights.dtype is dtypes.float32 else dtypes.float64
        totals = input.new_zeros(length, dtype=dtype)
    return totals.index_add(0, input.long(), weights.to(totals.dtype).expand(input.shape))


def _search_rule(
    sequence: Layout, values: Layout, length: Operand, *, right: bool, dtype: dtypes.dtype
) -> Signature:
    if not sequence.rank or (
        sequence.rank > 1 and (sequence.shape[:-1] != values.shape[:-1] or not values.rank)
    ):
        raise RuntimeError(
            f"searchsorted: the sequence {list(sequence.shape)} must be a vector, "
            f"or match the values {list(values.shape)} except in the last dim"
        )
    common = elementwise.result_type([sequence, values])
    elementwise.check_kind("searchsorted", common, elementwise.ORDERED.accepts)
    options = {"right": right, "halvings": sequence.shape[-1].bit_length() if values.numel else 0}
    return Signature(values.shape, dtype, [common, common, dtypes.int64], options=options)


@formula(_search_rule)
def _searchsorted(
    sequence: Array, values: Array, length: Array, *, right: bool, halvings: int
) -> Array:
    """A bisection in a fixed number of steps. The comparisons are negated to send NaN last."""
    axes = (*range(sequence.ndim - 1), None)
    low, high = length * 0, length
    for _ in range(halvings):
        middle = prims.shift_right(low + high, 1)
        probe = prims.gather(sequence, axes, values.shape, prims.minimum(middle, length - 1))
        is_after = ~(probe > values if right else probe >= values) & (low < high)
        low, high = prims.where(is_after, middle + 1, low), prims.where(is_after, high, middle)
    return low


@op(
    forms=FUNCTION,
    grads={},
    names=rules.pattern("... v", sorted_sequence="... s", sorter="... s", input="... v"),
)
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | Number,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each value would go in its sorted row: before equal ones, unless ``right``."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side={side!r} is not valid with right={right}")
    if sorter is not None:
        if sorter.shape != sorted_sequence.shape:
            raise RuntimeError("searchsorted: the sorter must have the sizes of the sequence")
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    if not isinstance(input, Tensor):
        number = factories.tensor(input)
        common = elementwise.result_type([sorted_sequence._layout, number._layout])
        input = factories.tensor(input, dtype=common, device=sorted_sequence.device)
    right, dtype = bool(right or side == "right"), dtypes.int32 if out_int32 else dtypes.int64
    length = sorted_sequence.shape[-1] if sorted_sequence.ndim else 0
    return _searchsorted(sorted_sequence, input, length, right=right, dtype=dtype)


@op(forms=FUNCTION, names=lambda use: use.of("input"))
def bucketize(
    input: Tensor | Number, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Return the bucket of each value among sorted ``boundaries``, as ``searchsorted`` finds it."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize: boundaries must be a vector, not {boundaries.ndim} dims")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
