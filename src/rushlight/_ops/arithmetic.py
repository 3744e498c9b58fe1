"""Elementwise arithmetic and powers."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.elementwise import (
    ANY,
    BOTH,
    FIRST,
    NUMBERS,
    REAL_TO_FLOAT,
    TO_FLOAT,
    TO_REAL,
    Promotion,
    no_slope,
    pointwise,
)
from rushlight._ops.forms import binary_operator
from rushlight._ops.table import FLOAT32, FUNCTION, METHOD, WIDEST, op
from rushlight._tensor.tensor import Number, Tensor

_SIGNED = Promotion(NUMBERS.accepts, error=RuntimeError)
_INEXACT = (dtypes.FLOAT, dtypes.COMPLEX)


@op(forms=FUNCTION, names=rules.nameless)
def result_type(tensor1: Tensor | Number, tensor2: Tensor | Number) -> dtypes.dtype:
    """Return the dtype to which arithmetic promotes two operands."""
    return elementwise.result_type(
        [
            each._layout
            if isinstance(each, Tensor)
            else type(elementwise.as_number("result_type", each))
            for each in (tensor1, tensor2)
        ]
    )


def _scaled(x: Any, alpha: Any) -> Any:
    return x if alpha is None else x * alpha


@pointwise(
    ANY,
    as_halves=BOTH,
    grads={"input": lambda grad: grad, "other": lambda grad, alpha: _scaled(grad, alpha)},
    inplace=True,
    operator="add",
    early_keyword="alpha",
)
def add(input: Array, other: Array, *, alpha: Array = None) -> Array:
    """Return ``input + alpha * other``."""
    return input + _scaled(other, alpha)


def _check_no_bools(input: Operand, other: Operand, alpha: Operand) -> None:
    if any(elementwise.result_type([each]) is dtypes.bool_ for each in (input, other)):
        raise RuntimeError("sub: bools cannot be subtracted; use ^, or ~ to invert a mask")


@pointwise(
    NUMBERS,
    check=_check_no_bools,
    as_halves=BOTH,
    grads={"input": lambda grad: grad, "other": lambda grad, alpha: -_scaled(grad, alpha)},
    inplace=True,
    aliases=["subtract"],
    operator="sub",
    early_keyword="alpha",
)
def sub(input: Array, other: Array, *, alpha: Array = None) -> Array:
    """Return ``input - alpha * other``."""
    return input - _scaled(other, alpha)


@op(forms=FUNCTION, elementwise=True)
def rsub(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """Return ``other - alpha * input``."""
    return sub(other, input, alpha=None if alpha == 1 else alpha)


@pointwise(
    ANY,
    as_halves=FIRST,
    grads={"input": lambda grad, other: grad * other, "other": lambda grad, input: grad * input},
    inplace=True,
    aliases=["multiply"],
    operator="mul",
)
def mul(input: Array, other: Array) -> Array:
    """Return ``input * other``."""
    return input * other


# Beside a half tensor a number keeps its precision only on the right, so PyTorch puts it there.
Tensor.__rmul__ = Tensor.__mul__


@pointwise(
    TO_FLOAT,
    as_halves=FIRST,
    grads={
        "input": lambda grad, other: grad / other,
        "other": lambda grad, input, other: -grad * true_divide(true_divide(input, other), other),
    },
    inplace=True,
    operator="truediv",
    history="Div",
)
def true_divide(input: Array, other: Array) -> Array:
    """Return ``input / other``, in floating point."""
    return input / other


# PyTorch rounds number / tensor twice, and so must we.
Tensor.__rtruediv__ = binary_operator(lambda self, other: reciprocal(self) * other)
# Python 2's names, which PyTorch keeps.
for _kind in ("", "r", "i"):
    setattr(Tensor, f"__{_kind}div__", getattr(Tensor, f"__{_kind}truediv__"))


@pointwise(
    _SIGNED,
    grads={"input": lambda grad: -grad},
    inplace=FUNCTION | METHOD,
    aliases=["negative"],
    operator="neg",
)
def neg(input: Array) -> Array:
    """Return ``-input``."""
    return -input


@op(operator="pos", elementwise=True)
def positive(input: Tensor) -> Tensor:
    """Return ``input`` itself."""
    elementwise.check_kind("positive", input.dtype, NUMBERS.accepts, RuntimeError)
    return input


@pointwise(
    TO_REAL,
    grads={"input": lambda grad, input: grad * input.sgn()},
    inplace=FUNCTION | METHOD,
    aliases=["absolute"],
    operator="abs",
)
def abs__(input: Array) -> Array:
    """Return the magnitude of each element."""
    return prims.absolute(input)


@pointwise(elementwise.ORDERED, grads={"input": no_slope}, inplace=True)
def sign(input: Array) -> Array:
    """Return -1, 0 or 1; NaN gives 0."""
    dtype = prims.dtype_of(input)
    if dtype is dtypes.bool_:
        return input
    return prims.cast(input > 0, dtype) - prims.cast(input < 0, dtype)


@op(inplace=True, elementwise=True)
def sgn(input: Tensor) -> Tensor:
    """Return ``input / abs(input)``, or 0 for 0. Unlike ``sign``, it takes complex numbers."""
    if not input.dtype.is_complex:
        return sign(input)
    magnitude = abs__(input)
    return input / magnitude.masked_fill(magnitude == 0, 1)


@pointwise(
    TO_FLOAT,
    grads={"input": lambda grad, result: -grad * result * result},
    inplace=FUNCTION | METHOD,
    gpu_autocast=FLOAT32,
)
def reciprocal(input: Array) -> Array:
    """Return ``1 / input``."""
    return 1 / input


@pointwise(
    TO_FLOAT, grads={"input": lambda grad, result: grad / (2 * result)}, inplace=FUNCTION | METHOD
)
def sqrt(input: Array) -> Array:
    """Return the square root."""
    return prims.sqrt(input)


@pointwise(
    TO_FLOAT,
    grads={"input": lambda grad, result: -0.5 * grad * result**3},
    inplace=FUNCTION | METHOD,
    gpu_autocast=FLOAT32,
)
def rsqrt(input: Array) -> Array:
    """Return one over the square root."""
    return 1 / prims.sqrt(input)


@pointwise(NUMBERS, grads={"input": lambda grad, input: grad * (2 * input)}, history="Pow")
def _square(input: Array) -> Array:
    return input * input


@pointwise(NUMBERS, grads={"input": lambda grad, input: grad * (3 * _square(input))}, history="Pow")
def _cube(input: Array) -> Array:
    return input * input * input


@op(inplace=FUNCTION | METHOD, gpu_autocast=FLOAT32, elementwise=True)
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


@pointwise(
    NUMBERS,
    as_halves=["input", "exponent"],
    grads={"input": _power_by_base, "exponent": _power_by_exponent},
    history="Pow",
)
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


@op(inplace=True, operator="pow", gpu_autocast=FLOAT32, elementwise=True)
def pow__(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """Raise ``input`` to the power ``exponent``."""
    if isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        dtype = input.dtype if input.dtype.is_floating_point else None
        if dtype is None or isinstance(exponent, (complex, np.complexfloating)):
            dtype = result_type(input, exponent)
        if dtype._kind <= dtypes.INTEGER:
            if exponent.real < 0:
                raise RuntimeError("pow: integers cannot be raised to a negative integer power")
            elementwise.check_fits("pow", exponent, dtype)
        if cheap := _CHEAP_POWERS.get(exponent):
            return cheap(input if dtype is input.dtype else input.to(dtype))
    return _power(input, exponent)


@op(elementwise=True)
def float_power(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """Raise ``input`` to the power ``exponent``, in double precision whatever their dtypes."""
    if not isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        raise TypeError("float_power: input or exponent must be a Tensor")
    dtype = dtypes.complex128 if result_type(input, exponent).is_complex else dtypes.float64
    return pow__(*(x.to(dtype) if isinstance(x, Tensor) else x for x in (input, exponent)))


@op(forms=METHOD, elementwise=True)
def float_power_(input: Tensor, exponent: Tensor | Number) -> Tensor:
    """Apply ``float_power`` in place, to a tensor that already has the result's dtype."""
    if input.dtype not in (dtypes.float64, dtypes.complex128):
        raise RuntimeError(f"float_power_: needs a float64 or complex128 tensor, not {input.dtype}")
    return input.pow_(exponent)


@pointwise(
    NUMBERS,
    grads={
        "input": lambda grad: grad,
        "tensor1": lambda grad, tensor2, value: grad * _scaled(tensor2, value),
        "tensor2": lambda grad, tensor1, value: grad * _scaled(tensor1, value),
    },
    tensors=("input", "tensor1", "tensor2"),
    inplace=True,
    early_keyword="value",
    gpu_autocast=WIDEST,
)
def addcmul(input: Array, tensor1: Array, tensor2: Array, *, value: Array = None) -> Array:
    """Return ``input + value * tensor1 * tensor2``."""
    return input + _scaled(tensor1, value) * tensor2


@pointwise(
    Promotion(_INEXACT, error=RuntimeError),
    tensors=("input", "tensor1", "tensor2"),
    grads={
        "input": lambda grad: grad,
        "tensor1": lambda grad, tensor2, value: _scaled(grad, value) / tensor2,
        "tensor2": lambda grad, tensor1, tensor2, value: (
            -_scaled(grad, value) * tensor1 / (tensor2 * tensor2)
        ),
    },
    inplace=True,
    early_keyword="value",
    gpu_autocast=WIDEST,
)
def addcdiv(input: Array, tensor1: Array, tensor2: Array, *, value: Array = None) -> Array:
    """Return ``input + value * tensor1 / tensor2``."""
    return input + _scaled(tensor1, value) / tensor2


def _check_one_dtype(input: Layout, *others: Operand) -> None:
    for each in others:
        if isinstance(each, Layout) and each.rank and each.dtype is not input.dtype:
            raise RuntimeError(f"lerp: expected {input.dtype} throughout, but got {each.dtype}")


@pointwise(
    Promotion(_INEXACT),
    tensors=("input", "end"),
    check=_check_one_dtype,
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


@pointwise(
    REAL_TO_FLOAT,
    grads={
        "input": lambda grad, input, result: grad * (result / input).masked_fill(input == 0, 0),
        "other": no_slope,
    },
    tensors=("input",),
    inplace=True,
)
def copysign(input: Array, other: Array) -> Array:
    """Return the magnitude of ``input`` with the sign of ``other``."""
    return prims.copysign(input, other)
