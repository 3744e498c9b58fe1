"""Pieces that the formulas of activations and special functions share."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Evaluate two or more coefficients, lowest power first. Tensors work as well as arrays."""
    result = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def logistic(x: Array) -> Array:
    return 1 / (1 + prims.exp(-x))


def is_double(x: Array) -> bool:
    """Whether a series needs the terms for 16 digits. Half types are computed in float32."""
    return prims.dtype_of(x) is dtypes.float64
