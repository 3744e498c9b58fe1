"""Elementwise operations on integers and bools: their bits, and their divisors."""

from __future__ import annotations

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import BITS, Promotion, pointwise
from rushlight._ops.table import FUNCTION, METHOD, method
from rushlight._tensor.tensor import Tensor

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


@pointwise(BITS, inplace=True)
def bitwise_not(input: Array) -> Array:
    """Return ``~input``."""
    return ~input


@method
def __invert__(self: Tensor) -> Tensor:
    if self._layout.dtype._kind not in BITS.accepts:
        raise TypeError(f"~ needs an integer or bool tensor, not {self.dtype}")
    return bitwise_not(self)


@pointwise(_INTEGERS, inplace=True, operator="lshift")
def bitwise_left_shift(input: Array, other: Array) -> Array:
    """Return ``input << other``."""
    return prims.shift_left(input, other)


@pointwise(_INTEGERS, inplace=True, operator="rshift")
def bitwise_right_shift(input: Array, other: Array) -> Array:
    """Return ``input >> other``, keeping the sign."""
    return prims.shift_right(input, other)


@pointwise(_INTEGERS, tensors=("input", "other"), inplace=FUNCTION | METHOD)
def gcd(input: Array, other: Array) -> Array:
    """Return the greatest common divisor; that of 0 and 0 is 0."""
    return prims.gcd(input, other)


@pointwise(_INTEGERS, tensors=("input", "other"), inplace=FUNCTION | METHOD)
def lcm(input: Array, other: Array) -> Array:
    """Return the least common multiple, or 0 if either is 0."""
    return prims.absolute(input) * prims.absolute(prims.quotient(other, prims.gcd(input, other)))
