"""Modified Bessel functions of the first kind: a power series, then an asymptotic one."""

from __future__ import annotations

import functools
import math

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.comparison import where
from rushlight._ops.elementwise import REAL_TO_FLOAT, pointwise
from rushlight._ops.series import is_double, polynomial
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor.tensor import Tensor

_NEAR_ZERO = 1e-5  # Below this, two terms of a derivative's power series are exact.


@functools.cache
def _series(order: int, double: bool) -> tuple[float, list[float], list[float]]:
    """Return where the series meet, and their coefficients in ``(x / 8)**2`` and in ``1 / x``."""
    border, near_count, far_count = (20, 36, 24) if double else (9, 17, 11)
    near = [16**k / (math.factorial(k) * math.factorial(k + order)) for k in range(near_count)]
    far = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, far_count):
        far.append(far[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    return border, near, far


def _modified_bessel(x: Array, order: int, scaled: bool) -> Array:
    border, near_series, far_series = _series(order, is_double(x))
    size = prims.absolute(x)
    near = polynomial(x * x / 64, near_series) * (size / 2 if order else 1)
    far = polynomial(1 / size, far_series) / prims.sqrt(size)
    if scaled:
        near = near * prims.exp(-size)
    else:
        root = prims.exp(size / 2)  # The whole exponential overflows before the result does.
        far = prims.where(size == math.inf, size, far * root * root)
    value = prims.where(size < border, near, far)
    return prims.copysign(value, x) if order else value


def _over_input(value: Tensor, input: Tensor, near_zero: Tensor) -> Tensor:
    is_small = input.abs() < _NEAR_ZERO
    return where(is_small, near_zero, value / where(is_small, 1, input))


def _i1_over_input_near_zero(input: Tensor) -> Tensor:
    return 0.5 + input * input / 16


@pointwise(
    REAL_TO_FLOAT, grads={"input": lambda grad, input: grad * i1(input)}, inplace=FUNCTION | METHOD
)
def i0(input: Array) -> Array:
    """Return the modified Bessel function of the first kind and order 0."""
    return _modified_bessel(input, 0, scaled=False)


@pointwise(
    REAL_TO_FLOAT,
    grads={"input": lambda grad, input, result: grad * (i1e(input) - input.sign() * result)},
    namespace="special",
)
def i0e(input: Array) -> Array:
    """Return ``exp(-abs(input)) * i0(input)``."""
    return _modified_bessel(input, 0, scaled=True)


def _i1_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    return grad * (i0(input) - _over_input(result, input, _i1_over_input_near_zero(input)))


@pointwise(REAL_TO_FLOAT, grads={"input": _i1_grad}, namespace="special")
def i1(input: Array) -> Array:
    """Return the modified Bessel function of the first kind and order 1."""
    return _modified_bessel(input, 1, scaled=False)


def _i1e_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    near_zero = _i1_over_input_near_zero(input.clamp(-1, 1)) * (-input.abs()).exp()
    return grad * (i0e(input) - input.sign() * result - _over_input(result, input, near_zero))


@pointwise(REAL_TO_FLOAT, grads={"input": _i1e_grad}, namespace="special")
def i1e(input: Array) -> Array:
    """Return ``exp(-abs(input)) * i1(input)``."""
    return _modified_bessel(input, 1, scaled=True)


@op(namespace="special", elementwise=True)
def modified_bessel_i0(input: Tensor) -> Tensor:
    """Return ``i0(input)``, without a gradient."""
    return i0(input.detach())


@op(namespace="special", elementwise=True)
def modified_bessel_i1(input: Tensor) -> Tensor:
    """Return ``i1(input)``, without a gradient."""
    return i1(input.detach())


@pointwise(REAL_TO_FLOAT, namespace="special")
def spherical_bessel_j0(input: Array) -> Array:
    """Return ``sin(input) / input``, with its limits at zero and infinity."""
    ratio = prims.where(input == 0, 1, prims.sin(input) / input)
    return prims.where(prims.absolute(input) == math.inf, 0, ratio)
