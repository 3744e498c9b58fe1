"""Batch statistics over all of a group's ranks, with their gradients."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._ops.batch_norms import batch_dims
from rushlight._ops.copies import cat
from rushlight._ops.table import op
from rushlight._tensor.tensor import Tensor
from rushlight.distributed import all_reduce


def _total_grad(grad: Tensor, group: Any) -> Tensor:
    return _total(grad, group)


@op(grads={"input": _total_grad}, history="AllReduce")
def _total(input: Tensor, group: Any) -> Tensor:
    all_reduce(result := input.detach().clone(), group=group)
    return result


def moments(input: Tensor, group: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return each channel's mean and biased variance, and the count. Batches may differ in size."""
    dims, shape = batch_dims(input, training=True), (-1, *[1] * (input.ndim - 2))
    wide = input.to(dtypes.widened(input.dtype))
    sums = wide.sum(dims).double()  # A count is exact in float64.
    totals = _total(cat([sums, sums.new_full((1,), math.prod(input.size(x) for x in dims))]), group)
    count = totals[-1].detach()
    mean = (totals[:-1] / count).to(wide.dtype).view(shape)
    # A second pass, since a sum of squares would cancel where the mean is large.
    return mean, (_total((wide - mean).square().sum(dims), group) / count).view(shape), count
