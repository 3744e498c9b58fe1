"""Rounding, and the divisions that round."""

from __future__ import annotations

import operator
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._ops import checks, elementwise
from rushlight._ops.arithmetic import result_type, true_divide
from rushlight._ops.elementwise import BOTH, FIRST, REALS, no_slope, pointwise
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor.tensor import Number, Tensor


@pointwise(REALS, grads={"input": no_slope}, inplace=FUNCTION | METHOD)
def floor(input: Array) -> Array:
    """Round down."""
    return prims.floor(input) if _is_float(input) else input


@pointwise(REALS, grads={"input": no_slope}, inplace=FUNCTION | METHOD)
def ceil(input: Array) -> Array:
    """Round up."""
    return prims.ceil(input) if _is_float(input) else input


@pointwise(REALS, grads={"input": no_slope}, inplace=FUNCTION | METHOD, aliases=["fix"])
def trunc(input: Array) -> Array:
    """Round towards zero."""
    return prims.trunc(input) if _is_float(input) else input


@pointwise(REALS, grads={"input": no_slope})
def _round(input: Array, *, up: Array = None, down: Array = None) -> Array:
    if up is not None:
        return prims.rint(input * up) / up
    if down is not None:
        return prims.rint(input / down) * down
    return prims.rint(input) if _is_float(input) else input


@op(inplace=FUNCTION | METHOD, elementwise=True)
def round__(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to ``decimals`` places; ties go to the even neighbour."""
    if not decimals:
        return _round(input)
    elementwise.check_kind("round", input.dtype, (dtypes.FLOAT,))
    scale = float(f"1e{abs(operator.index(decimals))}")  # Infinite, rather than an error, if huge.
    return _round(input, up=scale) if decimals > 0 else _round(input, down=scale)


@pointwise(elementwise.FLOATS, grads={"input": lambda grad: grad}, inplace=FUNCTION | METHOD)
def frac(input: Array) -> Array:
    """Return the part after the point, with the sign of ``input``."""
    return input - prims.trunc(input)


@op(inplace=True, aliases=["divide"], elementwise=True)
def div(
    input: Tensor | Number, other: Tensor | Number, *, rounding_mode: str | None = None
) -> Tensor:
    """Divide, and round the quotient down (``"floor"``), to zero (``"trunc"``) or not at all."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise RuntimeError(f"div: rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
    divide = _floor_divide if rounding_mode == "floor" else _trunc_divide
    return divide(input, _divisor("div", input, other))


def _divisor(name: str, dividend: Any, divisor: Any) -> Any:
    """Return the divisor, checked for being zero once it has wrapped into the common dtype."""
    dtype = result_type(dividend, divisor)
    if dtype._kind != dtypes.INTEGER:
        return divisor
    if isinstance(divisor, Tensor):
        wraps = divisor.dtype.itemsize > dtype.itemsize
        return checks.nonzero_divisor(name, divisor.to(dtype) if wraps else divisor)
    if int(divisor) % 256**dtype.itemsize == 0:
        raise RuntimeError(f"{name}: ZeroDivisionError in integers")
    return divisor


def _is_float(x: Array) -> bool:
    return prims.dtype_of(x).is_floating_point


def _signs_differ(rest: Array, divisor: Array) -> Array:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@pointwise(REALS, as_halves=FIRST, grads={"input": no_slope, "other": no_slope})
def _trunc_divide(input: Array, other: Array) -> Array:
    return prims.trunc(input / other) if _is_float(input) else prims.quotient(input, other)


@pointwise(REALS, as_halves=FIRST, grads={"input": no_slope, "other": no_slope})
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


@op(inplace=True, operator="floordiv", elementwise=True)
def floor_divide(input: Tensor | Number, other: Tensor | Number) -> Tensor:
    """Divide, and round the quotient down."""
    return _floor_divide(input, _divisor("floor_divide", input, other))


@pointwise(
    REALS,
    as_halves=BOTH,
    grads={
        "input": lambda grad: grad,
        "other": lambda grad, input, other: -grad * _floor_divide(input, other),
    },
)
def _remainder(input: Array, other: Array) -> Array:
    rest = prims.fmod(input, other)
    return prims.where(_signs_differ(rest, other), rest + other, rest)


@op(inplace=True, operator="mod", elementwise=True)
def remainder(input: Tensor | Number, other: Tensor | Number) -> Tensor:
    """Return what is left after floor division; it has the sign of ``other``."""
    return _remainder(input, _divisor("remainder", input, other))


@pointwise(
    REALS,
    as_halves=BOTH,
    grads={
        "input": lambda grad: grad,
        "other": lambda grad, input, other: -grad * _trunc_divide(input, other),
    },
)
def _fmod(input: Array, other: Array) -> Array:
    return prims.fmod(input, other)


@op(inplace=True, elementwise=True)
def fmod(input: Tensor, other: Tensor | Number) -> Tensor:
    """Return what is left after division towards zero; it has the sign of ``input``."""
    return _fmod(input, _divisor("fmod", input, other))
