"""Running sums and products. These run on NumPy, and accumulate floats in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import wrap_dim
from rushlight._ops import elementwise, reductions
from rushlight._ops.table import op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _scan_rule(input: Layout, *, dim: int, dtype: dtypes.dtype) -> Signature:
    elementwise.check_kind("a running sum or product", dtype, elementwise.NUMBERS.accepts)
    return Signature(input.shape, dtype, [dtype], options={"dim": dim})


def _accumulated(combine: np.ufunc, x: Array, dim: int) -> Array:
    wide = {"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype)
    return combine.accumulate(x, dim, wide) if x.ndim else x


@formula(_scan_rule, lowered=False)
def _cumsum(x: Array, *, dim: int) -> Array:
    return _accumulated(np.add, x, dim)


@formula(_scan_rule, lowered=False)
def _cumprod(x: Array, *, dim: int) -> Array:
    return _accumulated(np.multiply, x, dim)


def _sum_from_end(grad: Tensor, dim: int) -> Tensor:
    return cumsum(grad.flip(dim), dim).flip(dim)


@op(grads={"input": _sum_from_end}, inplace=True)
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


@op(grads={"input": _cumprod_grad}, inplace=True)
def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Return the running product along ``dim``. Integers and bools are multiplied as int64."""
    dtype = reductions.accumulating_dtype(input, dtype)
    return _cumprod(input, dim=wrap_dim(dim, input.ndim), dtype=dtype)
