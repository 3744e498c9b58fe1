"""Histograms. A bin includes its left edge, and the last one its right edge too."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.layout import Layout
from rushlight._core.names import Names, unified
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._names.use import Use, names_of
from rushlight._ops import checks, counting, elementwise, gathering
from rushlight._ops.results import Result, result_type
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_Histogram = result_type("histogram", "hist bin_edges")
_Histogramdd = result_type("histogramdd", "hist bin_edges")


def _bin_count(name: str, bins: int) -> int:
    if operator.index(bins) <= 0:
        raise RuntimeError(f"{name}: bins must be greater than 0, got {bins}")
    return operator.index(bins)


def _limits(name: str, values: Tensor, given: Any, margin: float) -> tuple[Tensor, Tensor]:
    """Return the given limits or the data's, in float64. Equal ones move apart by ``margin``."""
    if given is None and values.numel():
        largest = dtypes.finfo(dtypes.float64).max
        complaint = f"{name}: the data is not finite, so its range must be given"
        low, high = (
            checks.between(each.double(), -largest, largest, complaint) for each in values.aminmax()
        )
    else:
        first, last = (0, 1) if given is None else given
        if not (math.isfinite(first) and math.isfinite(last) and first <= last):
            raise RuntimeError(f"{name}: the range [{first}, {last}] must be finite and in order")
        low, high = (values.new_full((), each, dtype=dtypes.float64) for each in (first, last))
    apart = (low == high).double() * margin
    return low - apart, high + apart


def _tally(bins: Tensor, inside: Tensor, count: int, weight: Tensor | None = None) -> Tensor:
    """Count, or weigh, what falls in each bin. The rest goes to a spare one."""
    amounts = bins.new_ones(()).expand(bins.shape) if weight is None else weight.double()
    places = bins.where(inside, count)
    return gathering.put_at(amounts.new_zeros(count + 1), [places], (None,), amounts, True)[:count]


@op(grads={}, names=rules.nameless)
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Count the elements in equal bins from ``min`` to ``max``, or over the data if they agree."""
    elementwise.check_kind("histc", input.dtype, elementwise.FLOATS.accepts)
    count, values = _bin_count("histc", bins), input.reshape(-1).to(dtypes.widened(input.dtype))
    limits = _limits("histc", values, None if min == max else (min, max), 1)
    low, high = (each.to(input.dtype).to(values.dtype) for each in limits)
    inside = (values >= low) & (values <= high)
    places = ((values - low) * count / (high - low)).nan_to_num(0).clamp(0, count).long()
    return _tally(places.clamp_max(count - 1), inside, count).to(input.dtype)


def _edges_rule(low: Layout, high: Layout, *, count: int, dtype: dtypes.dtype) -> Signature:
    return Signature((count + 1,), dtype, [dtype] * 2, options={"count": count})


@formula(_edges_rule, lowered=False)
def _even_edges(low: Array, high: Array, *, count: int) -> Array:
    """Round as PyTorch does, because that decides the bin of a value that lies on an edge."""
    step, at = np.longdouble((high - low) / count), np.arange(count + 1)
    edges = np.where(at < (count + 1) // 2, low + step * at, high - step * (count - at))
    return edges.astype(low.dtype)


def _edges(name: str, values: Tensor, bins: Tensor | int, limits: Any) -> Tensor:
    if not isinstance(bins, Tensor):
        count = _bin_count(name, bins)
        low, high = _limits(name, values, limits, 0.5)
        return _even_edges(low, high, count=count, dtype=values.dtype)
    if limits is not None:
        raise TypeError(f"{name}: a range cannot be given together with the edges of the bins")
    if bins.ndim != 1 or len(bins) < 2 or bins.dtype is not values.dtype:
        raise RuntimeError(f"{name}: the edges must be a vector of two or more {values.dtype}")
    return bins.clone()


def _no_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("histograms have no derivative")


@op(grads={"columns": _no_derivative, "edges": _no_derivative, "weight": _no_derivative})
def _histogram(
    columns: list[Tensor], edges: list[Tensor], weight: Tensor | None, density: bool
) -> Tensor:
    """``columns`` has a vector of coordinates for each dim of the result."""
    shape = [len(each) - 1 for each in edges]
    places = columns[0].new_zeros((), dtype=dtypes.int64)
    inside = places == 0
    for values, bounds, count in zip(columns, edges, shape):
        found = counting.searchsorted(bounds, values, right=True)
        places = places * count + found.clamp_max(count) - 1
        inside = inside & (values >= bounds[0]) & (values <= bounds[-1])
    totals = _tally(places, inside, math.prod(shape), weight).double().view(shape)
    if density:
        widths = [each.double().diff() for each in edges]
        volumes = functools.reduce(lambda outer, inner: outer.unsqueeze(-1) * inner, widths)
        totals = totals / totals.sum() / volumes
    return standalone(totals.to(columns[0].dtype, copy=True))


def _weights(name: str, input: Tensor, weight: Tensor | None, shape: Sequence[int]) -> Any:
    elementwise.check_kind(name, input.dtype, elementwise.FLOATS.accepts)
    if weight is None:
        return None
    if weight.dtype is not input.dtype or (weight.shape or (1,)) != (shape or (1,)):
        raise RuntimeError(
            f"{name}: the weight must be {input.dtype} {list(shape)}, "
            f"not {weight.dtype} {list(weight.shape)}"
        )
    return weight.reshape(-1)


def _histogram_names(use: Use) -> list[Names]:
    """The weights are read as flat, so their dims pair up only if the sizes agree."""
    if use["weight"] is not None and use["weight"].shape == use.shape:
        unified(use.names, use.of("weight"))
    return [(), use.of("bins")]


@op(names=_histogram_names)
def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Result:
    """Return the count or total weight in each bin, and the edges. ``bins`` is a count or edges."""
    values = input.reshape(-1)
    weight = _weights(
        "histogram", input, weight if weight is None else weight.reshape(-1), values.shape
    )
    if range is not None and len(range) != 2:
        raise RuntimeError(f"histogram: range must hold 2 numbers, not {len(range)}")
    edges = _edges("histogram", values.detach(), bins, range)
    return _Histogram((_histogram([values], [edges], weight, density), edges))


def _histogramdd_names(use: Use) -> list[Names]:
    unified(use.names[:-1], use.of("weight"))
    bins = use["bins"] if isinstance(use["bins"], (list, tuple)) else [None] * use.shape[-1]
    return [(), *map(names_of, bins)]


@op(forms=FUNCTION, names=_histogramdd_names)
def histogramdd(
    input: Tensor,
    bins: Any,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Result:
    """Like ``histogram``, for points whose coordinates lie along the last dim."""
    if input.ndim < 2 or not input.shape[-1]:
        raise RuntimeError(f"histogramdd: sizes {list(input.shape)} do not hold a list of points")
    weight = _weights("histogramdd", input, weight, input.shape[:-1])
    columns = list(input.flatten(0, -2).unbind(1))
    rank = len(columns)
    bins = bins if isinstance(bins, (list, tuple)) else [operator.index(bins)] * rank
    if len(bins) != rank or (range is not None and len(range) != 2 * rank):
        raise RuntimeError(f"histogramdd: expected bins, and any range, for each of {rank} dims")
    limits = [None] * rank if range is None else zip(range[::2], range[1::2])
    edges = [
        _edges("histogramdd", values.detach(), each, pair)
        for values, each, pair in zip(columns, bins, limits)
    ]
    fields: Any = _histogram(columns, edges, weight, density), tuple(edges)
    return _Histogramdd(fields)
