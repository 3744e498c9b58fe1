"""Elementwise operations on the bits of integers and bools."""

from __future__ import annotations

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import (
    BITS,
    Promotion,
    pointwise,
)

_INTEGERS = Promotion((dtypes.INTEGER,))


@pointwise(BITS, inplace=True, operator="and")
def bitwise_and(input: Array, other: Array) -> Array:
    """Return ``input & other``."""
    return input & other


@pointwise(BITS, inplace=True, operator="or")
def bitwise_or(input: Array, other: Array) -> Array:
    """Return ``input | other``."""
    return input | other


@pointwise(BITS, inplace=True, operator="xor")
def bitwise_xor(input: Array, other: Array) -> Array:
    """Return ``input ^ other``."""
    return input ^ other


@pointwise(BITS, inplace=True, operator="invert")
def bitwise_not(input: Array) -> Array:
    """Return ``~input``."""
    return ~input


@pointwise(_INTEGERS, inplace=True, operator="lshift")
def bitwise_left_shift(input: Array, other: Array) -> Array:
    """Return ``input << other``."""
    return prims.shift_left(input, other)


@pointwise(_INTEGERS, inplace=True, operator="rshift")
def bitwise_right_shift(input: Array, other: Array) -> Array:
    """Return ``input >> other``, keeping the sign."""
    return prims.shift_right(input, other)
