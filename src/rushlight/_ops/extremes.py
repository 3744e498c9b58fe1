"""The largest and smallest elements, and where they are."""

from __future__ import annotations

import operator
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import comparison, elementwise, results
from rushlight._ops.reductions import Dims, reduction, sum__, with_dims
from rushlight._ops.table import op
from rushlight._tensor.tensor import Tensor

for _name in ("max", "min"):
    results.result_type(_name)
_Bounds = results.result_type("aminmax", "min max")


def _ordered(name: str, input: Tensor) -> dtypes.dtype:
    elementwise.check_kind(name, input._layout.dtype, elementwise.ORDERED.accepts)
    return input._layout.dtype


@reduction(needs_elements=True)
def _amax(x: Array, *, dims: Shape) -> Array:
    return prims.largest(x, dims)


@reduction(needs_elements=True)
def _amin(x: Array, *, dims: Shape) -> Array:
    return prims.smallest(x, dims)


def _shared_by_ties(grad: Tensor, input: Tensor, result: Tensor, dim: Any) -> Tensor:
    chosen = input == with_dims(result, input.shape, dim)
    return with_dims(grad, input.shape, dim) / sum__(chosen, dim, True) * chosen


@op(grads={"input": _shared_by_ties}, names=rules.remove)
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the largest element, or NaN if there is one."""
    return _amax(input, dim, keepdim, _ordered("amax", input))


@op(grads={"input": _shared_by_ties}, names=rules.remove)
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return the smallest element, or NaN if there is one."""
    return _amin(input, dim, keepdim, _ordered("amin", input))


@op(names=rules.remove)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> results.Result:
    """Return the smallest element and the largest."""
    dim = None if dim is None else operator.index(dim)
    return _Bounds((amin(input, dim, keepdim), amax(input, dim, keepdim)))


def _first_position(x: Array, extreme: Array, dims: Shape) -> Array:
    position = prims.iota(x, x.shape, dims[0] if len(dims) == 1 else None)
    return prims.smallest(prims.where((x == extreme) | (x != x), position, 2**62), dims)


@reduction(lambda _: dtypes.int64, needs_elements=True)
def _argmax(x: Array, *, dims: Shape) -> Array:
    return _first_position(x, prims.largest(x, dims), dims)


@reduction(lambda _: dtypes.int64, needs_elements=True)
def _argmin(x: Array, *, dims: Shape) -> Array:
    return _first_position(x, prims.smallest(x, dims), dims)


def _position(name: str, find: Any, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if input.dtype._kind not in (dtypes.INTEGER, dtypes.FLOAT):
        raise RuntimeError(f"{name} does not support {input.dtype}")
    if dim is None and not input.numel():
        raise IndexError(f"{name}: cannot reduce a tensor with no elements")
    return find(input, None if dim is None else operator.index(dim), keepdim, input.dtype)


@op(grads={}, names=rules.remove)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first largest element; NaN counts as largest."""
    return _position("argmax", _argmax, input, dim, keepdim)


@op(grads={}, names=rules.remove)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first smallest element; NaN counts as smallest."""
    return _position("argmin", _argmin, input, dim, keepdim)


def _to_first(grad: Tensor, input_shape: Shape, dim: int, indices: Tensor) -> Tensor:
    places, grad = with_dims(indices, input_shape, dim), with_dims(grad, input_shape, dim)
    return grad.new_zeros(input_shape).scatter(dim, places, grad)


@op(grads={"input": _to_first})
def _extreme_at(input: Tensor, find: Any, dim: int, keepdim: bool, indices: Tensor) -> Tensor:
    return find(input, dim, keepdim, input.dtype)


def shared_by_equals(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    """The derivative of one element chosen from a whole tensor, which its equals share."""
    chosen = (input == result) | (input.isnan() & result.isnan())
    return comparison.where(chosen, grad / sum__(chosen), 0)


@op(grads={"input": shared_by_equals})
def _extreme(input: Tensor, find: Any) -> Tensor:
    return find(input, None, False, input.dtype)


def _extreme_of(name: str, input: Tensor, dim: Any, keepdim: bool, find: Any, locate: Any) -> Any:
    if dim is not None and input.dtype.is_complex:
        raise RuntimeError(f"{name}: complex numbers have no order")
    dtype = _ordered(name, input)
    if dim is None:
        return _extreme(input, find)
    dim = operator.index(dim)
    indices = locate(input, dim, keepdim, dtype)
    return results.TYPES[name]((_extreme_at(input, find, dim, keepdim, indices), indices))


@op(names=lambda use: rules.unify(use) if len(use.tensors) > 1 else rules.remove(use))
def max__(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """Return the largest element; or those along ``dim``, and where; or the larger of two."""
    if isinstance(dim, Tensor) or other is not None:
        return comparison.maximum(input, dim if other is None else other)
    return _extreme_of("max", input, dim, keepdim, _amax, _argmax)


@op(names=lambda use: rules.unify(use) if len(use.tensors) > 1 else rules.remove(use))
def min__(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """Return the smallest element; or those along ``dim``, and where; or the smaller of two."""
    if isinstance(dim, Tensor) or other is not None:
        return comparison.minimum(input, dim if other is None else other)
    return _extreme_of("min", input, dim, keepdim, _amin, _argmin)
