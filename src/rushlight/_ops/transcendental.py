"""Exponentials, logarithms, and trigonometric and error functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.comparison import where
from rushlight._ops.elementwise import BOTH, FLOATS, REAL_TO_FLOAT, TO_FLOAT, Promotion, pointwise
from rushlight._ops.series import polynomial
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, METHOD, WIDEST, Function, op
from rushlight._tensor.tensor import Tensor

_EVERYWHERE = FUNCTION | METHOD | FUNCTIONAL
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_ANGLES = Promotion(REAL_TO_FLOAT.accepts, to_float=True, error=RuntimeError)
_DEGREE = math.pi / 180
# The derivative of sin(t) / t, divided by t, in powers of t**2. It is used for |t| < 0.25.
_SINC_SLOPE = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 8)]


def _unary(
    derivative: Function, promotion: Promotion = TO_FLOAT, **declaration: Any
) -> Callable[[Function], Callable[..., Tensor]]:
    grads = {"input": derivative}
    return pointwise(promotion, grads=grads, inplace=FUNCTION | METHOD, **declaration)


@_unary(lambda grad, result: grad * result, gpu_autocast=FLOAT32)
def exp(input: Array) -> Array:
    """Return e to the power ``input``."""
    return prims.exp(input)


@_unary(lambda grad, result: grad * result * math.log(2))
def exp2(input: Array) -> Array:
    """Return 2 to the power ``input``."""
    return prims.power(2, input)


@_unary(lambda grad, result: grad * (result + 1), gpu_autocast=FLOAT32)
def expm1(input: Array) -> Array:
    """Return ``exp(input) - 1``, accurate near zero."""
    return prims.expm1(input)


@_unary(lambda grad, input: grad / input, gpu_autocast=FLOAT32)
def log(input: Array) -> Array:
    """Return the natural logarithm."""
    return prims.log(input)


@_unary(lambda grad, input: grad / (input + 1), gpu_autocast=FLOAT32)
def log1p(input: Array) -> Array:
    """Return ``log(1 + input)``, accurate near zero."""
    return prims.log1p(input)


@_unary(lambda grad, input: grad / (input * math.log(2)), gpu_autocast=FLOAT32)
def log2(input: Array) -> Array:
    """Return the logarithm to base 2."""
    return prims.log2(input)


@_unary(lambda grad, input: grad / (input * math.log(10)), gpu_autocast=FLOAT32)
def log10(input: Array) -> Array:
    """Return the logarithm to base 10."""
    return prims.log10(input)


@_unary(lambda grad, input: grad * input.cos())
def sin(input: Array) -> Array:
    """Return the sine."""
    return prims.sin(input)


@_unary(lambda grad, input: grad * -input.sin())
def cos(input: Array) -> Array:
    """Return the cosine."""
    return prims.cos(input)


@_unary(lambda grad, result: grad * (1 + result * result), gpu_autocast=FLOAT32)
def tan(input: Array) -> Array:
    """Return the tangent."""
    return prims.tan(input)


def _sinc_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    angle = math.pi * input
    is_small = angle.abs() < 0.25  # There the closed form cancels.
    small = where(is_small, angle, 0)
    near = math.pi * small * polynomial(small * small, _SINC_SLOPE)
    return grad * where(is_small, near, (angle.cos() - result) / where(is_small, 1, input))


@_unary(_sinc_grad)
def sinc(input: Array) -> Array:
    """Return ``sin(pi * input) / (pi * input)``, and 1 at zero."""
    angle = math.pi * input
    return prims.where(input == 0, 1, prims.sin(angle) / angle)


@_unary(lambda grad: deg2rad(grad), _ANGLES)
def deg2rad(input: Array) -> Array:
    """Convert degrees to radians."""
    return input * _DEGREE


@_unary(lambda grad: rad2deg(grad), _ANGLES)
def rad2deg(input: Array) -> Array:
    """Convert radians to degrees."""
    return input * (1 / _DEGREE)


@_unary(
    lambda grad, input: grad * (1 - input * input).rsqrt(), aliases=["arcsin"], gpu_autocast=FLOAT32
)
def asin(input: Array) -> Array:
    """Return the inverse sine."""
    return prims.asin(input)


@_unary(
    lambda grad, input: grad * -(1 - input * input).rsqrt(),
    aliases=["arccos"],
    gpu_autocast=FLOAT32,
)
def acos(input: Array) -> Array:
    """Return the inverse cosine."""
    return prims.acos(input)


@_unary(lambda grad, input: grad / (1 + input * input), aliases=["arctan"])
def atan(input: Array) -> Array:
    """Return the inverse tangent."""
    return prims.atan(input)


@_unary(lambda grad, input: grad * input.cosh(), gpu_autocast=FLOAT32)
def sinh(input: Array) -> Array:
    """Return the hyperbolic sine."""
    return prims.sinh(input)


@_unary(lambda grad, input: grad * input.sinh(), gpu_autocast=FLOAT32)
def cosh(input: Array) -> Array:
    """Return the hyperbolic cosine."""
    return prims.cosh(input)


@_unary(lambda grad, result: grad * (1 - result * result), forms=_EVERYWHERE)
def tanh(input: Array) -> Array:
    """Return the hyperbolic tangent."""
    return prims.tanh(input)


@_unary(lambda grad, input: grad * (input * input + 1).rsqrt(), aliases=["arcsinh"])
def asinh(input: Array) -> Array:
    """Return the inverse hyperbolic sine."""
    return prims.asinh(input)


@_unary(lambda grad, input: grad * (input + 1).rsqrt() * (input - 1).rsqrt(), aliases=["arccosh"])
def acosh(input: Array) -> Array:
    """Return the inverse hyperbolic cosine."""
    return prims.acosh(input)


@_unary(lambda grad, input: grad / (1 - input * input), aliases=["arctanh"])
def atanh(input: Array) -> Array:
    """Return the inverse hyperbolic tangent."""
    return prims.atanh(input)


@_unary(lambda grad, result: grad * (1 - result) * result, forms=_EVERYWHERE)
def sigmoid(input: Array) -> Array:
    """Return ``1 / (1 + exp(-input))``."""
    return 1 / (1 + prims.exp(-input))


def _logit_grad(grad: Tensor, input: Tensor, eps: float | None) -> Tensor:
    slope = grad / (input * (1 - input))
    if eps is None:
        return where((input < 0) | (input > 1), math.nan, slope)
    return where((input < eps) | (input > 1 - eps), 0, slope)


@pointwise(REAL_TO_FLOAT, grads={"input": _logit_grad})
def _logit(input: Array, *, eps: Array = None) -> Array:
    if eps is not None:
        input = prims.where(input < eps, eps, prims.minimum(input, 1 - eps))
    return prims.log(input / (1 - input))


@op(inplace=FUNCTION | METHOD, elementwise=True)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Return the inverse of ``sigmoid``, after moving ``input`` at least ``eps`` from 0 and 1."""
    return _logit(input) if eps is None or eps < 0 else _logit(input, eps=eps)


@_unary(lambda grad, input: grad * _ERF_SLOPE * (-input * input).exp(), REAL_TO_FLOAT)
def erf(input: Array) -> Array:
    """Return the error function."""
    return prims.erf(input)


@_unary(lambda grad, input: grad * -_ERF_SLOPE * (-input * input).exp(), REAL_TO_FLOAT)
def erfc(input: Array) -> Array:
    """Return ``1 - erf(input)``, accurate for large inputs."""
    return prims.erfc(input)


def _atan2_grads(grad: Tensor, input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    squared = input * input + other * other
    scaled = (grad / squared).masked_fill(squared == 0, 0)
    return scaled * other, scaled * -input


@pointwise(
    REAL_TO_FLOAT,
    tensors=BOTH,
    as_halves=BOTH,
    grads={("input", "other"): _atan2_grads},
    inplace=True,
    aliases=["arctan2"],
    gpu_autocast=WIDEST,
)
def atan2(input: Array, other: Array) -> Array:
    """Return the angle of the point with x ``other`` and y ``input``."""
    return prims.atan2(input, other)


@pointwise(
    FLOATS,
    tensors=BOTH,
    as_halves=BOTH,
    grads={
        "input": lambda grad, input, result: grad * (input / result),
        "other": lambda grad, other, result: grad * (other / result),
    },
    inplace=True,
)
def hypot(input: Array, other: Array) -> Array:
    """Return ``sqrt(input**2 + other**2)`` without overflow."""
    return prims.hypot(input, other)


@pointwise(
    FLOATS,
    tensors=BOTH,
    as_halves=BOTH,
    grads={
        "input": lambda grad, input, other: grad * (input - other).sigmoid(),
        "other": lambda grad, input, other: grad * (other - input).sigmoid(),
    },
)
def logaddexp(input: Array, other: Array) -> Array:
    """Return ``log(exp(input) + exp(other))`` without overflow."""
    return prims.maximum(input, other) + prims.log1p(prims.exp(_gap(input, other)))


@pointwise(
    FLOATS,
    tensors=BOTH,
    as_halves=BOTH,
    grads={
        "input": lambda grad, input, other: grad * ((input - other) * math.log(2)).sigmoid(),
        "other": lambda grad, input, other: grad * ((other - input) * math.log(2)).sigmoid(),
    },
)
def logaddexp2(input: Array, other: Array) -> Array:
    """Return ``log2(2**input + 2**other)`` without overflow."""
    ratio = prims.exp(_gap(input, other) * math.log(2))
    return prims.maximum(input, other) + prims.log1p(ratio) / math.log(2)


def _gap(x: Array, y: Array) -> Array:
    """Return the smaller minus the larger, which is zero for equal infinities too."""
    return prims.where(x == y, 0, -prims.absolute(x - y))


def _xlogy_by_input(grad: Tensor, input: Tensor, other: Any) -> Tensor:
    return xlogy(grad, other).masked_fill((input == 0) & (other <= 0), 0)


@pointwise(
    REAL_TO_FLOAT,
    as_halves=BOTH,
    grads={"input": _xlogy_by_input, "other": lambda grad, input, other: grad * input / other},
    inplace=FUNCTION | METHOD,
)
def xlogy(input: Array, other: Array) -> Array:
    """Return ``input * log(other)``, and zero where ``input`` is zero and ``other`` is not NaN."""
    return prims.where((input == 0) & (other == other), 0, input * prims.log(other))


def _xlog1py_by_input(grad: Tensor, input: Tensor, other: Any) -> Tensor:
    return xlog1py(grad, other).masked_fill((input == 0) & (other <= -1), 0)


@pointwise(
    REAL_TO_FLOAT,
    as_halves=BOTH,
    grads={
        "input": _xlog1py_by_input,
        "other": lambda grad, input, other: grad * input / (other + 1),
    },
    namespace="special",
)
def xlog1py(input: Array, other: Array) -> Array:
    """Return ``input * log1p(other)``, with the zeros of ``xlogy``."""
    return prims.where((input == 0) & (other == other), 0, input * prims.log1p(other))


@pointwise(
    REAL_TO_FLOAT,
    grads={"input": lambda grad, input: grad * -(1 + input.log())},
    namespace="special",
)
def entr(input: Array) -> Array:
    """Return ``-input * log(input)``; that is 0 at zero, and minus infinity below it."""
    return prims.where(input < 0, -math.inf, prims.where(input == 0, 0, -input * prims.log(input)))
