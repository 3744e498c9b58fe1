"""Checks on data. Each fails at the call if the data is known, and else at the next barrier.

An op must go on with the tensor that a check returns: that is how the failure reaches its result.
"""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._ops.table import op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _unchanged(input: Layout, *numbers: Operand, **options: Any) -> Signature:
    return Signature(input.shape, input.dtype, [input.dtype] + [dtypes.int64] * len(numbers))


@formula(_unchanged)
def _index_check(
    index: Array, low: Array, size: Array, ignored: Array, *, op: str, error: type[Exception]
) -> Array:
    wide = prims.cast(index, dtypes.int64)
    holds = (wide >= low) & (wide < size)
    if ignored is not None:
        holds = holds | (wide == ignored)
    return prims.require(
        index, holds, lambda bad: error(f"{op}: index {bad} is out of bounds for size {size}")
    )


@formula(_unchanged)
def _divisor_check(divisor: Array, *, op: str) -> Array:
    return prims.require(
        divisor, divisor != 0, lambda _: RuntimeError(f"{op}: ZeroDivisionError in integers")
    )


def _bounds_rule(input: Layout, low: Operand, high: Operand, *, complaint: str) -> Signature:
    return Signature(input.shape, input.dtype, [input.dtype, dtypes.float64, dtypes.float64])


@formula(_bounds_rule)
def _bounds_check(x: Array, low: Array, high: Array, *, complaint: str) -> Array:
    wide = prims.cast(x, dtypes.float64)
    return prims.require(x, (wide >= low) & (wide <= high), lambda _: RuntimeError(complaint))


@op(grads={"input": lambda grad: grad})
def _between(input: Tensor, low: float, high: float, complaint: str) -> Tensor:
    """Require each element to lie from ``low`` to ``high``, which no NaN does."""
    return _bounds_check.check(input.detach(), float(low), float(high), complaint=complaint)


between = _between


def in_range(
    op: str,
    index: Tensor,
    size: int,
    *,
    wraps: bool = False,
    ignored: int | None = None,
    error: type[Exception] = IndexError,
) -> Tensor:
    """Require each index to be below ``size``, and not negative unless it ``wraps``."""
    return _index_check.check(index, -size if wraps else 0, size, ignored, op=op, error=error)


def nonzero_divisor(op: str, divisor: Tensor) -> Tensor:
    return _divisor_check.check(divisor, op=op)
