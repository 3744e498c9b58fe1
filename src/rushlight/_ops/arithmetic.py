"""Elementwise arithmetic, rounding and bit operations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._ops import checks, elementwise
from rushlight._ops.elementwise import (
    ANY,
    BITS,
    NUMBERS,
    REAL_TO_FLOAT,
    REALS,
    TO_FLOAT,
    TO_REAL,
    Promotion,
    pointwise,
)
from rushlight._ops.table import FUNCTION, binary_operator, op
from rushlight._tensor import formulas
from rushlight._tensor.tensor import Number, Tensor

_INTEGERS = Promotion((dtypes.INTEGER,))
# Flat almost everywhere, so the gradient is zero rather than absent.
_STEP = {"input": lambda grad: grad.new_zeros(grad.shape)}


@op(forms=FUNCTION)
def result_type(tensor1: Tensor | Number, tensor2: Tensor | Number) -> dtypes.dtype:
    """Return the dtype to which arithmetic promotes two operands."""
    return elementwise.result_type(
        [
            each._layout if isinstance(each, Tensor) else type(formulas.number(each, "result_type"))
            for each in (tensor1, tensor2)
        ]
    )


def _scaled(x: Any, alpha: Any) -> Any:
    return x if alpha is None else x * alpha


@pointwise(
    ANY,
    grads={"input": lambda grad: grad, "other": lambda grad, alpha: _scaled(grad, alpha)},
    inplace=True,
    operator="add",
)
def add(input: Array, other: Array, *, alpha: Array = None) -> Array:
    """Return ``input + alpha * other``."""
    return input + _scaled(other, alpha)


@pointwise(
    NUMBERS,
    grads={"input": lambda grad: grad, "other": lambda grad, alpha: -_scaled(grad, alpha)},
    inplace=True,
    aliases=["subtract"],
    operator="sub",
)
def sub(input: Array, other: Array, *, alpha: Array = None) -> Array:
    """Return ``input - alpha * other``."""
    return input - _scaled(other, alpha)


@pointwise(
    ANY,
    grads={"input": lambda grad, other: grad * other, "other": lambda grad, input: grad * input},
    inplace=True,
    aliases=["multiply"],
    operator="mul",
)
def mul(input: Array, other: Array) -> Array:
    """Return ``input * other``."""
    return input * other


@pointwise(
    TO_FLOAT,
    grads={
        "input": lambda grad, other: grad / other,
        "other": lambda grad, input, other: -grad * true_divide(true_divide(input, other), other),
    },
    inplace=True,
    operator="truediv",
)
def true_divide(input: Array, other: Array) -> Array:
    """Return ``input / other``, in floating point."""
    return input / other


# PyTorch rounds number / tensor twice, and so must we.
Tensor.__rtruediv__ = binary_operator(lambda self, other: reciprocal(self) * other)  # type: ignore


@op(inplace=True, aliases=["divide"])
def div(input: Tensor, other: Tensor | Number, *, rounding_mode: str | None = None) -> Tensor:
    """Divide, and round the quotient down (``"floor"``), to zero (``"trunc"``) or not at all."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise RuntimeError(f"div: rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    divide = _floor_divide if rounding_mode == "floor" else _trunc_divide
    return divide(input, _divisor("div", input, other))


def _divisor(name: str, dividend: Any, divisor: Any) -> Any:
    if result_type(dividend, divisor)._kind != dtypes.INTEGER:
        return divisor
    if isinstance(divisor, Tensor):
        return checks.nonzero_divisor(name, divisor)
    if divisor == 0:
        raise RuntimeError(f"{name}: ZeroDivisionError in integers")
    return divisor


def _is_float(x: Array) -> bool:
    return prims.dtype_of(x).is_floating_point


def _signs_differ(rest: Array, divisor: Array) -> Array:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@pointwise(REALS, grads=_STEP | {"other": _STEP["input"]})
def _trunc_divide(input: Array, other: Array) -> Array:
    return prims.trunc(input / other) if _is_float(input) else prims.quotient(input, other)


@pointwise(REALS, grads=_STEP | {"other": _STEP["input"]})
def _floor_divide(input: Array, other: Array) -> Array:
    rest = prims.fmod(input, other)
    borrow = prims.cast(_signs_differ(rest, other), prims.dtype_of(input))
    if not _is_float(input):
        return prims.quotient(input, other) - borrow
    # The rounded quotient can land on the wrong side of an integer, so divide an exact multiple.
    whole = prims.rint((input - rest) / other - borrow)
    plain = input / other
    return prims.where(
        other == 0, plain, prims.where(whole == 0, prims.copysign(whole, plain), whole)
    )


@op(inplace=True, operator="floordiv")
def floor_divide(input: Tensor | Number, other: Tensor | Number) -> Tensor:
    """Divide, and round the quotient down."""
    return _floor_divide(input, _divisor("floor_divide", input, other))


@pointwise(
    REALS,
    grads={
        "input": lambda grad: grad,
        "other": lambda grad, input, other: -grad * _floor_divide(input, other),
    },
)
def _remainder(input: Array, other: Array) -> Array:
    rest = prims.fmod(input, other)
    return prims.where(_signs_differ(rest, other), rest + other, rest)


@op(inplace=True, operator="mod")
def remainder(input: Tensor | Number, other: Tensor | Number) -> Tensor:
    """Return what is left after floor division; it has the sign of ``other``."""
    return _remainder(input, _divisor("remainder", input, other))


@pointwise(
    REALS,
    grads={
        "input": lambda grad: grad,
        "other": lambda grad, input, other: -grad * _trunc_divide(input, other),
    },
)
def _fmod(input: Array, other: Array) -> Array:
    return prims.fmod(input, other)


@op(inplace=True)
def fmod(input: Tensor, other: Tensor | Number) -> Tensor:
    """Return what is left after division towards zero; it has the sign of ``input``."""
    return _fmod(input, _divisor("fmod", input, other))


@pointwise(
    NUMBERS, grads={"input": lambda grad: -grad}, inplace=True, aliases=["negative"], operator="neg"
)
def neg(input: Array) -> Array:
    """Return ``-input``."""
    return -input


@op(operator="pos")
def positive(input: Tensor) -> Tensor:
    """Return ``input`` itself."""
    elementwise.check_kind("positive", input.dtype, NUMBERS.accepts)
    return input


@pointwise(
    TO_REAL,
    grads={"input": lambda grad, input: grad * sgn(input)},
    inplace=True,
    aliases=["absolute"],
    operator="abs",
)
def abs__(input: Array) -> Array:
    """Return the magnitude of each element."""
    return prims.absolute(input)


@pointwise(elementwise.ORDERED, grads=_STEP, inplace=True)
def sign(input: Array) -> Array:
    """Return -1, 0 or 1; NaN gives 0."""
    dtype = prims.dtype_of(input)
    if dtype is dtypes.bool_:
        return input
    return prims.cast(input > 0, dtype) - prims.cast(input < 0, dtype)


@op(inplace=True)
def sgn(input: Tensor) -> Tensor:
    """Return ``input / abs(input)``, or 0 for 0. Unlike ``sign``, it takes complex numbers."""
    if not input.dtype.is_complex:
        return sign(input)
    magnitude = abs__(input)
    return input / magnitude.masked_fill(magnitude == 0, 1)


@pointwise(TO_FLOAT, grads={"input": lambda grad, result: -grad * result * result}, inplace=True)
def reciprocal(input: Array) -> Array:
    """Return ``1 / input``."""
    return 1 / input


@pointwise(TO_FLOAT, grads={"input": lambda grad, result: grad / (2 * result)}, inplace=True)
def sqrt(input: Array) -> Array:
    """Return the square root."""
    return prims.sqrt(input)


@pointwise(TO_FLOAT, grads={"input": lambda grad, result: -0.5 * grad * result**3}, inplace=True)
def rsqrt(input: Array) -> Array:
    """Return one over the square root."""
    return 1 / prims.sqrt(input)


@pointwise(NUMBERS, grads={"input": lambda grad, input: grad * (2 * input)})
def _square(input: Array) -> Array:
    return input * input


@pointwise(NUMBERS, grads={"input": lambda grad, input: grad * (3 * _square(input))})
def _cube(input: Array) -> Array:
    return input * input * input


@op(inplace=True)
def square(input: Tensor) -> Tensor:
    """Return ``input ** 2``."""
    return pow__(input, 2)


def _power_by_base(grad: Tensor, input: Any, exponent: Any) -> Tensor:
    if not isinstance(exponent, Tensor):
        return (
            grad * (exponent * input ** (exponent - 1)) if exponent else grad.new_zeros(grad.shape)
        )
    return (grad * (exponent * input ** (exponent - 1))).masked_fill(exponent == 0, 0)


def _power_by_exponent(grad: Tensor, input: Any, exponent: Tensor, result: Tensor) -> Tensor:
    base = input.to(result.dtype) if isinstance(input, Tensor) else result.new_full((), input)
    return grad * (result * base.log()).masked_fill((base == 0) & (exponent.real >= 0), 0)


@pointwise(NUMBERS, grads={"input": _power_by_base, "exponent": _power_by_exponent})
def _power(input: Array, exponent: Array) -> Array:
    dtype = prims.dtype_of(input)
    if dtype._kind != dtypes.INTEGER:
        return prims.power(input, exponent)
    result, factor = prims.constant(input, 1), input
    for bit in range(8 * dtype.itemsize):
        is_set = (prims.shift_right(exponent, bit) & 1) != 0
        result, factor = prims.where(is_set, result * factor, result), factor * factor
    # A negative power of an integer is 0, unless the integer is 1 or -1.
    return prims.where((exponent < 0) & (prims.absolute(input) != 1), 0, result)


_CHEAP_POWERS: dict[Any, Any] = {
    1: lambda x: x.clone(),
    2: _square,
    3: _cube,
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: reciprocal(_square(x)),
}


@op(inplace=True, operator="pow")
def pow__(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """Raise ``input`` to the power ``exponent``."""
    if isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        dtype = input.dtype if input.dtype.is_floating_point else None
        if dtype is None or isinstance(exponent, (complex, np.complexfloating)):
            dtype = result_type(input, exponent)
        if dtype._kind <= dtypes.INTEGER and exponent.real < 0:
            raise RuntimeError("pow: integers cannot be raised to a negative integer power")
        if cheap := _CHEAP_POWERS.get(exponent):
            return cheap(input if dtype is input.dtype else input.to(dtype))
    return _power(input, exponent)


@pointwise(
    NUMBERS,
    grads={
        "input": lambda grad: grad,
        "tensor1": lambda grad, tensor2, value: grad * _scaled(tensor2, value),
        "tensor2": lambda grad, tensor1, value: grad * _scaled(tensor1, value),
    },
    inplace=True,
)
def addcmul(input: Array, tensor1: Array, tensor2: Array, *, value: Array = None) -> Array:
    """Return ``input + value * tensor1 * tensor2``."""
    return input + _scaled(tensor1, value) * tensor2


@pointwise(
    Promotion((dtypes.FLOAT, dtypes.COMPLEX)),
    grads={
        "input": lambda grad: grad,
        "tensor1": lambda grad, tensor2, value: _scaled(grad, value) / tensor2,
        "tensor2": lambda grad, tensor1, tensor2, value: (
            -_scaled(grad, value) * tensor1 / (tensor2 * tensor2)
        ),
    },
    inplace=True,
)
def addcdiv(input: Array, tensor1: Array, tensor2: Array, *, value: Array = None) -> Array:
    """Return ``input + value * tensor1 / tensor2``."""
    return input + _scaled(tensor1, value) / tensor2


@pointwise(
    Promotion((dtypes.FLOAT, dtypes.COMPLEX)),
    grads={
        "input": lambda grad, weight: grad * (1 - weight),
        "end": lambda grad, weight: grad * weight,
        "weight": lambda grad, input, end: grad * (end - input),
    },
    inplace=True,
)
def lerp(input: Array, end: Array, weight: Array) -> Array:
    """Return the point a fraction ``weight`` of the way from ``input`` to ``end``."""
    near = prims.absolute(weight) < 0.5  # Starting from the nearer end makes both ends exact.
    return prims.where(near, input, end) + prims.where(near, weight, weight - 1) * (end - input)


@pointwise(REALS, grads=_STEP, inplace=True)
def floor(input: Array) -> Array:
    """Round down."""
    return prims.floor(input) if _is_float(input) else input


@pointwise(REALS, grads=_STEP, inplace=True)
def ceil(input: Array) -> Array:
    """Round up."""
    return prims.ceil(input) if _is_float(input) else input


@pointwise(REALS, grads=_STEP, inplace=True, aliases=["fix"])
def trunc(input: Array) -> Array:
    """Round towards zero."""
    return prims.trunc(input) if _is_float(input) else input


@pointwise(REALS, grads=_STEP)
def _round(input: Array, *, up: Array = None, down: Array = None) -> Array:
    if up is not None:
        return prims.rint(input * up) / up
    if down is not None:
        return prims.rint(input / down) * down
    return prims.rint(input) if _is_float(input) else input


@op(inplace=True)
def round__(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to ``decimals`` places; ties go to the even neighbour."""
    if not decimals:
        return _round(input)
    scale = math.pow(10, abs(decimals))
    return _round(input, up=scale) if decimals > 0 else _round(input, down=scale)


@pointwise(elementwise.FLOATS, grads={"input": lambda grad: grad}, inplace=True)
def frac(input: Array) -> Array:
    """Return the part after the point, with the sign of ``input``."""
    return input - prims.trunc(input)


@pointwise(
    REAL_TO_FLOAT,
    grads={
        "input": lambda grad, input, result: grad * (result / input).masked_fill(input == 0, 0),
        "other": _STEP["input"],
    },
    inplace=True,
)
def copysign(input: Array, other: Array) -> Array:
    """Return the magnitude of ``input`` with the sign of ``other``."""
    return prims.copysign(input, other)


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
