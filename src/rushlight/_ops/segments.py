"""Reductions over consecutive runs of given lengths."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.shapes import wrap_dim
from rushlight._names import index_rules
from rushlight._ops import checks, copies, counting, elementwise, factories
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tensor import Tensor

# For each reduction: how it scatters, and what it starts from.
_KINDS = {
    "sum": ("sum", 0),
    "mean": ("sum", 0),
    "prod": ("prod", 1),
    "max": ("amax", -math.inf),
    "min": ("amin", math.inf),
}


def _bounds(
    data: Tensor, axis: int, lengths: Tensor | None, offsets: Tensor | None, unsafe: bool
) -> Tensor:
    """Return where each segment starts, and where the last one ends."""
    given, size = lengths if offsets is None else offsets, data.shape[axis]
    if given is None:
        raise RuntimeError("segment_reduce: either lengths or offsets must be given")
    elementwise.check_kind("segment_reduce by lengths or offsets", given.dtype, (dtypes.INTEGER,))
    if not given.ndim or given.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(
            f"segment_reduce: lengths or offsets of sizes {list(given.shape)} must have a row "
            f"for each of {list(data.shape[:axis])}, the sizes before the axis"
        )
    complaint = "segment_reduce: a length or offset is negative, or exceeds the data"
    given = checks.between(given.long(), 0, size, complaint)
    if offsets is not None:
        return given
    total = given.sum(-1, keepdim=True)
    if not unsafe:
        total = checks.between(total, size, size, "segment_reduce: the lengths must fill the data")
    return copies.cat([given.cumsum(-1) - given, total], -1)


@op(forms=FUNCTION, names=index_rules.segments)
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """Reduce each run along ``axis`` by sum, mean, prod, max or min, starting from ``initial``."""
    if reduce not in _KINDS:
        raise RuntimeError(f"segment_reduce: reduce must be one of {list(_KINDS)}, not {reduce!r}")
    elementwise.check_kind("segment_reduce", data.dtype, elementwise.FLOATS.accepts)
    size, axis = data.size(axis), wrap_dim(axis, data.ndim)
    bounds = _bounds(data, axis, lengths, offsets, unsafe)
    before, after, count = data.shape[:axis], data.shape[axis + 1 :], bounds.shape[-1] - 1
    positions = factories.arange(size, device=data.device).expand(*before, size)
    # What lies before the first segment, or after the last, goes to a spare one at that end.
    places = counting.searchsorted(bounds, positions, right=True)
    places = places.view((*places.shape, *[1] * len(after))).expand(data.shape)
    kind, start = _KINDS[reduce]
    wide = data.to(dtypes.widened(data.dtype))  # A GPU takes a segment's terms in any order.
    totals = wide.new_full((*before, count + 2, *after), start if initial is None else initial)
    totals = totals.scatter_reduce(axis, places, wide, kind).narrow(axis, 1, count)
    if reduce == "mean":
        counts = bounds.diff().view((*before, count, *[1] * len(after)))
        totals = totals / (counts if initial is None else counts.clamp_min(1))
    return totals.to(data.dtype, copy=True)
