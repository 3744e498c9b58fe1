"""Running sums, products and extremes. Floats accumulate in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes, prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import wrap_dim
from rushlight._names import rules
from rushlight._ops import elementwise, gathering, reductions
from rushlight._ops.results import Result, result_type
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _scan_rule(input: Layout, *, dim: int, dtype: dtypes.dtype) -> Signature:
    elementwise.check_kind("a running sum or product", dtype, elementwise.NUMBERS.accepts)
    return Signature(input.shape, dtype, [dtype], options={"dim": dim})


@formula(_scan_rule)
def _cumsum(x: Array, *, dim: int) -> Array:
    return prims.scan(x, "add", dim) if x.ndim else x


@formula(_scan_rule)
def _cumprod(x: Array, *, dim: int) -> Array:
    return prims.scan(x, "mul", dim) if x.ndim else x


def _sum_from_end(grad: Tensor, dim: int) -> Tensor:
    return cumsum(grad.flip(dim), dim).flip(dim)


@op(grads={"input": _sum_from_end}, inplace=True, gpu_autocast=FLOAT32, names=rules.keep)
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Return the running sum along ``dim``. Integers and bools are summed as int64."""
    dtype = reductions.accumulating_dtype(input, dtype)
    return _cumsum(input, dim=wrap_dim(dim, input.ndim), dtype=dtype)


def _cumprod_grad(grad: Tensor, input: Tensor, dim: int) -> Tensor:
    """Never divides by an element, so it holds at zeros, and for higher orders too.

    The gradient at i is the product of the elements before i, times the sum that satisfies
    ``tail[i] = grad[i] + input[i + 1] * tail[i + 1]``. Each pass doubles the terms in ``tail``.
    """
    if not input.ndim or input.shape[dim] < 2:
        return grad
    wide = dtypes.promote_types(grad.dtype, dtypes.float64)
    rows, tail = input.to(wide).movedim(dim, -1), grad.to(wide, copy=True).movedim(dim, -1)
    factors, reach = rows[..., 1:], 1
    while reach < rows.shape[-1]:
        tail[..., :-reach] += factors * tail[..., reach:].clone()
        factors, reach = factors[..., :-reach] * factors[..., reach:], 2 * reach
    before = rows.new_ones(rows.shape)
    before[..., 1:] = cumprod(rows[..., :-1], -1)
    tail = tail.masked_fill((before == 0) & tail.isinf(), 0)  # An overflow that a zero cancels.
    return (before * tail).movedim(-1, dim)


@op(grads={"input": _cumprod_grad}, inplace=True, gpu_autocast=FLOAT32, names=rules.keep)
def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Return the running product along ``dim``. Integers and bools are multiplied as int64."""
    dtype = reductions.accumulating_dtype(input, dtype)
    return _cumprod(input, dim=wrap_dim(dim, input.ndim), dtype=dtype)


def _leader_rule(input: Layout, *, dim: int, combine: str) -> Signature:
    elementwise.check_kind("a running extreme", input.dtype, elementwise.ORDERED.accepts)
    return Signature(input.shape, dtypes.int64, [input.dtype])


@formula(_leader_rule)
def _leaders(x: Array, *, dim: int, combine: str) -> Array:
    """Return where each running extreme is. Of equals, and of NaNs, the latest leads."""
    leads = (x == prims.scan(x, combine, dim)) | (x != x)
    return prims.scan(prims.where(leads, prims.iota(x, x.shape, dim), 0), "maximum", dim)


def _running_extreme(kind: type[Result], input: Tensor, dim: int, combine: str) -> Result:
    dim = wrap_dim(dim, input.ndim)
    if not input.ndim:
        return kind((input.clone(), input.new_zeros((), dtype=dtypes.int64)))
    indices = _leaders(input, dim=dim, combine=combine)
    axes = gathering.all_but(dim, input.ndim)
    return kind((gathering.take_at(input, [indices], axes, input._layout.shape), indices))


_CUMMAX, _CUMMIN = result_type("cummax"), result_type("cummin")


@op(names=rules.keep)
def cummax(input: Tensor, dim: int) -> Result:
    """Return the largest element so far along ``dim``, and where it is."""
    return _running_extreme(_CUMMAX, input, dim, "maximum")


@op(names=rules.keep)
def cummin(input: Tensor, dim: int) -> Result:
    """Return the smallest element so far along ``dim``, and where it is."""
    return _running_extreme(_CUMMIN, input, dim, "minimum")


def _log_rule(input: Layout, *, dim: int) -> Signature:
    elementwise.check_kind("logcumsumexp", input.dtype, elementwise.FLOATS.accepts)
    return Signature(input.shape, input.dtype, [input.dtype])


@formula(_log_rule, lowered=False)
def _logcumsumexp(x: Array, *, dim: int) -> Array:
    return np.logaddexp.accumulate(x, dim, np.float64) if x.ndim else x


def _logcumsumexp_grad(grad: Tensor, input: Tensor, result: Tensor, dim: int) -> Tensor:
    """Sum in logarithms, where nothing overflows, and so one sign of ``grad`` at a time."""
    lowest = dtypes.finfo(grad.dtype).min

    def part(side: Tensor) -> Tensor:
        logs = side.where(side > 0, 1).log().where(side > 0, lowest) - result
        return (logcumsumexp(logs.flip(dim), dim).flip(dim) + input).exp()

    return part(grad) - part(-grad)


@op(grads={"input": _logcumsumexp_grad}, names=rules.keep)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """Return the logarithm of the running sum of exponentials, without overflow."""
    return _logcumsumexp(input, dim=wrap_dim(dim, input.ndim))
