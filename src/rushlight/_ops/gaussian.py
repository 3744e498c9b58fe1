"""The normal distribution function, its inverse, and their kin among the error functions."""

from __future__ import annotations

import math

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, REAL_TO_FLOAT, pointwise
from rushlight._ops.series import is_double, polynomial
from rushlight._ops.table import FLOAT32
from rushlight._tensor.tensor import Tensor

_ROOT_HALF = math.sqrt(0.5)
_ROOT_PI = math.sqrt(math.pi)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_FAR = 9  # Up to here, erfc is a normal number in float32.
# x * erfcx(x) for large x, in powers of 1 / x**2.
_ASYMPTOTIC = [math.prod(0.5 - j for j in range(1, k + 1)) / _ROOT_PI for k in range(17)]
# With w = -log(1 - y**2), these interpolate at Chebyshev points, to a relative error of 6e-9.
# erfinv(y) / y in powers of w - 3, for w up to 6.
_CENTRE = (
    *(1.62354201, 0.2416304038, -0.005738166674, -0.0008361787582, 0.0001951022964),
    *(-1.272040857e-05, -1.767616909e-06, 4.519472612e-07, -1.941159113e-08, -5.917819508e-09),
    *(6.745183963e-10, 1.970128608e-11),
)
# erfinv(y) / sqrt(w) in powers of w**-0.25 - 0.4, for w from 6 to 745, where float64 ends.
_TAIL = (
    *(0.977965489, -0.1569822825, -0.2740033716, 0.313539664, 1.063845515, 0.008333585751),
    *(-1.426067631, 0.1272757708, 12.53524166, -18.91684215, -286.8868212, -16.85439857),
    1700.588259,
)


def _far_erfcx(x: Array) -> Array:
    return polynomial(1 / (x * x), _ASYMPTOTIC if is_double(x) else _ASYMPTOTIC[:6]) / x


def _erfcx(x: Array) -> Array:
    # The exponential would magnify the rounding of x * x, so most of that square is made exact.
    near = prims.maximum(x, -28)
    coarse = prims.trunc(near * 64) / 64
    growth = prims.exp(coarse * coarse) * prims.exp((near - coarse) * (near + coarse))
    return prims.where(x < _FAR, growth * prims.erfc(near), _far_erfcx(x))


@pointwise(
    REAL_TO_FLOAT,
    grads={"input": lambda grad, input, result: grad * (2 * input * result - 2 / _ROOT_PI)},
    namespace="special",
)
def erfcx(input: Array) -> Array:
    """Return ``exp(input**2) * erfc(input)``, also where those factors overflow and underflow."""
    return _erfcx(input)


@pointwise(
    REAL_TO_FLOAT,
    grads={"input": lambda grad, input: grad * (-0.5 * input * input).exp() / _ROOT_TWO_PI},
    namespace="special",
)
def ndtr(input: Array) -> Array:
    """Return the probability that a standard normal variable is below ``input``."""
    return 0.5 * prims.erfc(input * -_ROOT_HALF)


@pointwise(FLOATS, grads={"input": lambda grad, input, result: -grad * result * (input + result)})
def _log_ndtr_slope(input: Array) -> Array:
    return (2 / _ROOT_TWO_PI) / _erfcx(input * -_ROOT_HALF)


@pointwise(
    REAL_TO_FLOAT,
    grads={"input": lambda grad, input: grad * _log_ndtr_slope(input)},
    namespace="special",
)
def log_ndtr(input: Array) -> Array:
    """Return the logarithm of ``ndtr``, accurate in both tails."""
    size = prims.absolute(input) * _ROOT_HALF
    is_far = size > _FAR
    tail = 0.5 * prims.erfc(size)
    lower = prims.log(prims.where(is_far, 0.5 * _far_erfcx(size), tail))
    lower = lower - prims.where(is_far, 0.5 * input * input, 0)
    return prims.where(input > 0, prims.log1p(-tail), lower)


def _inverse_erf(y: Array, rest: Array) -> Array:
    """Solve ``erf(z) = y``, given also ``rest = 1 - abs(y)``, which has the digits in the tails."""
    size = prims.absolute(y)
    w = -prims.log(rest * (1 + size))
    root = prims.sqrt(w)
    tail = root * polynomial(1 / prims.sqrt(root) - 0.4, _TAIL)
    z = prims.where(w < 6, size * polynomial(w - 3, _CENTRE), tail)
    if is_double(y):
        # A Newton step doubles the digits. In the tails it is on log(erfc), which cannot underflow.
        scaled = _erfcx(z)
        central_step = (size - prims.erf(z)) * prims.exp(z * z)
        tail_step = (prims.log(scaled) - (z * z + prims.log(rest))) * scaled
        z = z + _ROOT_PI / 2 * prims.where(size < 0.5, central_step, tail_step)
    return prims.copysign(prims.where(rest == 0, math.inf, z), y)


def _erfinv_grad(grad: Tensor, result: Tensor) -> Tensor:
    return grad * (_ROOT_PI / 2) * (result * result).exp()


@pointwise(REAL_TO_FLOAT, grads={"input": _erfinv_grad}, inplace=True, gpu_autocast=FLOAT32)
def erfinv(input: Array) -> Array:
    """Return the inverse of the error function."""
    return _inverse_erf(input, 1 - prims.absolute(input))


@pointwise(
    REAL_TO_FLOAT,
    grads={"input": lambda grad, result: grad * _ROOT_TWO_PI * (0.5 * result * result).exp()},
    namespace="special",
)
def ndtri(input: Array) -> Array:
    """Return the inverse of ``ndtr``: the quantiles of the standard normal distribution."""
    return math.sqrt(2) * _inverse_erf(2 * input - 1, 2 * prims.minimum(input, 1 - input))
