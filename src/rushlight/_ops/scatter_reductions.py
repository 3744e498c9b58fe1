"""Scatters that combine all the values sent to one position: by sum, mean, product or extreme."""

from __future__ import annotations

import functools
import math

from rushlight._core import dtypes
from rushlight._core.prims import Axes
from rushlight._names import index_rules
from rushlight._ops import elementwise, gathering
from rushlight._ops.gathering import put_at, take_at
from rushlight._ops.table import op
from rushlight._tensor.tensor import Number, Tensor

_COMBINERS = {"amax": "maximum", "amin": "minimum"}
_OLD_NAMES = {"max": "amax", "min": "amin"}


def _cleared(input: Tensor, indices: list[Tensor], axes: Axes, like: Tensor, to: Number) -> Tensor:
    """Set every position that ``like`` would be sent to."""
    return put_at(input, indices, axes, input.new_full((), to).expand(like.shape), False)


def _product_by_input(grad: Tensor, indices: list[Tensor], axes: Axes, values: Tensor) -> Tensor:
    return _multiplied(grad, indices, axes, values)


def _product_by_values(
    grad: Tensor, input: Tensor, indices: list[Tensor], axes: Axes, values: Tensor
) -> Tensor:
    """Each value gets the product of the others at its position, with no division by zero."""

    def of_others(each: Tensor) -> Tensor:
        totals = put_at(each.new_zeros(input.shape), indices, axes, each, True)
        return take_at(totals, indices, axes, each.shape) - each

    is_zero = values == 0
    nonzero = values.masked_fill(is_zero, 1)
    whole = take_at(grad * _multiplied(input, indices, axes, nonzero), indices, axes, values.shape)
    zeros_among_others = of_others(is_zero.long())
    # A lone zero stays in the product as a factor, for the sake of the second derivative.
    factor = of_others(values.where(is_zero, 0)).masked_fill(zeros_among_others == 0, 1)
    return (whole / nonzero * factor).masked_fill(zeros_among_others > 1, 0)


@op(grads={"input": _product_by_input, "values": _product_by_values}, history="ScatterReduce")
def _multiplied(input: Tensor, indices: list[Tensor], axes: Axes, values: Tensor) -> Tensor:
    return gathering.scatter_formula(input, values, *indices, axes=axes, combine="mul")


def _shared_by_ties(
    grad: Tensor,
    result: Tensor,
    input: Tensor,
    indices: list[Tensor],
    axes: Axes,
    values: Tensor,
    include_self: bool,
) -> tuple[Tensor, Tensor]:
    """As in PyTorch, an input that equals the result counts as a tie even if it was left out."""
    input_won = input == result
    value_won = values == take_at(result, indices, axes, values.shape)
    share = grad / put_at(input_won.long(), indices, axes, value_won.long(), True)
    by_input = share * input_won
    if not include_self:
        by_input = _cleared(by_input, indices, axes, values, 0)
    return by_input, take_at(share, indices, axes, values.shape) * value_won


@op(grads={("input", "values"): _shared_by_ties}, history="ScatterReduce")
def _extreme(
    input: Tensor, indices: list[Tensor], axes: Axes, values: Tensor, kind: str, include_self: bool
) -> Tensor:
    if not include_self:
        input = _cleared(input, indices, axes, values, losing_value(input.dtype, kind))
    return gathering.scatter_formula(input, values, *indices, axes=axes, combine=_COMBINERS[kind])


def losing_value(dtype: dtypes.dtype, kind: str) -> Number:
    """Return the value that never changes the outcome of an "amax" or an "amin"."""
    low: Number
    high: Number
    if dtype._kind == dtypes.INTEGER:
        low, high = dtypes.iinfo(dtype).min, dtypes.iinfo(dtype).max
    else:
        low, high = (False, True) if dtype is dtypes.bool_ else (-math.inf, math.inf)
    return low if kind == "amax" else high


def _averaged(
    input: Tensor, indices: list[Tensor], axes: Axes, values: Tensor, include_self: bool
) -> Tensor:
    wide = dtypes.widened(input.dtype)
    totals = put_at(input.to(wide), indices, axes, values.to(wide), True)
    counts = input.new_full(input.shape, int(include_self), dtype=dtypes.int64)
    counts = put_at(counts, indices, axes, counts.new_ones(()).expand(values.shape), True)
    rounding = "floor" if wide._kind == dtypes.INTEGER else None
    return totals.div(counts.clamp_min(1), rounding_mode=rounding).to(input.dtype)


def _reduced(
    kind: str, include_self: bool, input: Tensor, indices: list[Tensor], axes: Axes, values: Tensor
) -> Tensor:
    if not values.numel():
        return put_at(input, indices, axes, values, False)
    if kind in _COMBINERS:
        return _extreme(input, indices, axes, values, kind, include_self)
    if not include_self:
        input = _cleared(input, indices, axes, values, int(kind == "prod"))
    if kind == "prod":
        return _multiplied(input, indices, axes, values)
    if kind == "mean":
        return _averaged(input, indices, axes, values, include_self)
    return put_at(input, indices, axes, values, True)


def _reducer(name: str, input: Tensor, kind: str, include_self: bool, kinds: str) -> gathering.Put:
    if kind not in kinds.split(", "):
        raise RuntimeError(f"{name}: reduce must be one of {kinds}, not {kind!r}")
    if kind in _COMBINERS:
        elementwise.check_kind(f"{name} with {kind}", input.dtype, elementwise.ORDERED.accepts)
    elif kind == "mean":
        elementwise.check_kind(f"{name} with mean", input.dtype, elementwise.NUMBERS.accepts)
    return functools.partial(_reduced, kind, bool(include_self))


@op(inplace=True, names=index_rules.scatter)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like ``scatter``, but combine all that is sent to a position: sum, prod, mean, amax or amin.

    What was there takes part unless ``include_self`` is false. A position sent nothing is kept.
    """
    kind = _OLD_NAMES.get(reduce, reduce)
    put = _reducer("scatter_reduce", input, kind, include_self, "sum, prod, mean, amax, amin")
    return gathering.scatter_along("scatter_reduce", input, dim, index, src, put)


@op(inplace=True, names=index_rules.scatter_slices)
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """Like ``scatter_reduce``, for the whole slices along ``dim`` that ``index`` names."""
    put = _reducer("index_reduce", input, reduce, include_self, "prod, mean, amax, amin")
    return gathering.put_slices("index_reduce", input, dim, index, source, put)
