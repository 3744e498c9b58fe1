"""Ops on the parts of floating-point numbers: sign, exponent and last digit."""

from __future__ import annotations

import math

from rushlight._core import dtypes, prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._ops import elementwise, results
from rushlight._ops.elementwise import (
    FLOATS,
    ORDERED_TO_BOOL,
    TO_FLOAT,
    Promotion,
    no_slope,
    pointwise,
)
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

_INTEGER_OF_SIZE = {2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64}
# The bits in the fraction, and the bias of the exponent.
_FORMATS = {dtypes.float32: (23, 127), dtypes.float64: (52, 1023)}
_Parts = results.result_type("frexp", "mantissa exponent")


def _bits(x: Array) -> Array:
    return prims.bits_as(x, _INTEGER_OF_SIZE[prims.dtype_of(x).itemsize])


@pointwise(ORDERED_TO_BOOL)
def signbit(input: Array) -> Array:
    """Return whether the sign is negative, as it is for -0.0."""
    dtype = prims.dtype_of(input)
    if dtype is dtypes.bool_:
        return input != input
    return (_bits(input) if dtype.is_floating_point else input) < 0


def _split(x: Array) -> tuple[Array, Array]:
    """Return the mantissa, from 0.5 up to 1 in size, and the exponent."""
    dtype, size = prims.dtype_of(x), prims.absolute(x)
    width, bias = _FORMATS[dtype]
    is_denormal, is_ordinary = size < 2.0 ** (1 - bias), (size > 0) & (size < math.inf)
    bits = _bits(prims.where(is_denormal, size * 2.0**width, size))
    exponent = prims.shift_right(bits, width) - (bias - 1)
    mantissa = prims.copysign(prims.bits_as(bits - prims.shift_left(exponent, width), dtype), x)
    exponent = prims.where(is_denormal, exponent - width, exponent)
    return prims.where(is_ordinary, mantissa, x), prims.where(is_ordinary, exponent, 0)


def _mantissa_grad(grad: Tensor, input: Tensor) -> Tensor:
    return _scale(grad, -_exponent(input))


@pointwise(FLOATS, grads={"input": _mantissa_grad})
def _mantissa(input: Array) -> Array:
    return _split(input)[0]


@pointwise(Promotion(FLOATS.accepts, returns=lambda _: dtypes.int32))
def _exponent(input: Array) -> Array:
    return _split(input)[1]


@op(elementwise=True)
def frexp(input: Tensor) -> results.Result:
    """Return a mantissa, from 0.5 up to 1 in size, and the power of two that scales it back."""
    elementwise.check_kind("frexp", input.dtype, FLOATS.accepts, RuntimeError)
    return _Parts((_mantissa(input), _exponent(input)))


def _scale_rule(input: Layout, power: Layout) -> Signature:
    return elementwise.broadcast_signature((input, power), (input.dtype, dtypes.int64), input.dtype)


@formula(_scale_rule)
def _ldexp(input: Array, power: Array) -> Array:
    dtype = prims.dtype_of(input)
    width, bias = _FORMATS[dtype]
    result, exponent = _split(input)
    power = prims.cast(_within(power, 4 * bias), prims.dtype_of(exponent))
    total = _within(exponent + power, bias + width + 2)
    # Two factors reach both the denormals and infinity, and only the second rounds.
    half = prims.shift_right(total, 1)
    for part in (half, total - half):
        result = result * prims.bits_as(prims.shift_left(part + bias, width), dtype)
    return result


def _within(x: Array, limit: int) -> Array:
    return prims.maximum(prims.minimum(x, limit), -limit)


def _scale_grad(grad: Tensor, power: Tensor) -> Tensor:
    return _scale(grad, power)


@op(grads={"input": _scale_grad}, history="Ldexp")
def _scale(input: Tensor, power: Tensor) -> Tensor:
    return _ldexp(input, power)


@pointwise(
    TO_FLOAT,
    grads={
        "input": lambda grad, other: _inexact_ldexp(grad, other),
        "other": lambda grad, result: grad * result * math.log(2),
    },
    history="Ldexp",
)
def _inexact_ldexp(input: Array, other: Array) -> Array:
    return input * prims.power(2, other)


@op(inplace=FUNCTION | METHOD, elementwise=True)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """Return ``input * 2**other``. With integer powers of a float, no step on the way overflows."""
    if input.dtype.is_floating_point and other.dtype._kind == dtypes.INTEGER:
        return _scale(input, other)
    return _inexact_ldexp(input, other)


def _nextafter_rule(input: Layout, other: Layout) -> Signature:
    dtype = elementwise.result_type((input, other))
    elementwise.check_kind("nextafter", dtype, FLOATS.accepts)
    return elementwise.broadcast_signature((input, other), (dtype, dtype), dtype)


@formula(_nextafter_rule, widens=False)
def _nextafter(input: Array, other: Array) -> Array:
    dtype, bits, goal = prims.dtype_of(input), _bits(input), _bits(other)
    x, y = (prims.cast(each, dtypes.widened(dtype)) for each in (input, other))
    # Floats of one sign are ordered as their bits are.
    moved = prims.where((x < y) == (x > 0), bits + 1, bits - 1)
    moved = prims.where(x == 0, goal & -(2 ** (8 * dtype.itemsize - 1)) | 1, moved)
    moved = prims.where((x == y) | (y != y), goal, moved)
    return prims.bits_as(prims.where(x != x, bits, moved), dtype)


@op(
    grads={
        "input": lambda grad, input, other: grad.masked_fill(input == other, 0),
        "other": no_slope,
    },
    inplace=True,
    elementwise=True,
)
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """Return the next number that the dtype can hold after ``input``, towards ``other``."""
    return _nextafter(input, other)
