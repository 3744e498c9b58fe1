"""The logarithm of the gamma function, its derivatives, and the zeta function behind them.

Each sums its first terms directly, and the rest by the Euler-Maclaurin formula.
"""

from __future__ import annotations

import math
import operator

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._ops import elementwise, factories
from rushlight._ops.elementwise import REAL_TO_FLOAT, pointwise
from rushlight._ops.series import is_double, polynomial
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor.tensor import Tensor

# The Bernoulli numbers B2, B4, B6 and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
# The positive root of digamma, as a part that float32 holds exactly and the rest.
_ROOT_HIGH, _ROOT_LOW = 1.4616321325302124, 1.2438149938918909e-08
_ROOT = _ROOT_HIGH + _ROOT_LOW


def _terms(x: Array) -> tuple[int, tuple[float, ...]]:
    """Return how many terms to sum directly, and the Bernoulli numbers that finish the sum."""
    return (10, _BERNOULLI) if is_double(x) else (5, _BERNOULLI[:4])


@pointwise(REAL_TO_FLOAT, grads={"input": lambda grad, input: grad * digamma(input)}, inplace=True)
def lgamma(input: Array) -> Array:
    """Return the logarithm of the gamma function's magnitude."""
    return prims.lgamma(input)


def _positive_digamma(x: Array) -> Array:
    """Sum digamma(x) - digamma(root) term by term, so that nothing cancels near the root."""
    count, bernoulli = _terms(x)
    gap, far, far_root = (x - _ROOT_HIGH) - _ROOT_LOW, x + count, _ROOT + count
    slope = (0.5 / far_root) / far
    for k in reversed(range(count)):
        slope = slope + (1 / (_ROOT + k)) / (x + k)
    series = [0, *(number / (2 * k) for k, number in enumerate(bernoulli, 1))]
    rest = polynomial(1 / far_root**2, series) - polynomial(1 / (far * far), series)
    return prims.where(x == math.inf, x, gap * slope + prims.log1p(gap / far_root) + rest)


@pointwise(
    REAL_TO_FLOAT, grads={"input": lambda grad, input: grad * _trigamma(input)}, inplace=True
)
def digamma(input: Array) -> Array:
    """Return the derivative of ``lgamma``."""
    negative, angle = input < 0, math.pi * (input - prims.rint(input))
    value = _positive_digamma(prims.where(negative, 1 - input, prims.absolute(input)))
    reflected = value - math.pi * prims.cos(angle) / prims.sin(angle)
    value = prims.where(negative, prims.where(angle == 0, math.nan, reflected), value)
    return prims.where(input == 0, -1 / input, value)


@pointwise(REAL_TO_FLOAT, grads={"input": lambda grad, input: grad * _polygamma(input, n=2)})
def _trigamma(input: Array) -> Array:
    count, bernoulli = _terms(input)
    x = prims.where(input < 0, 1 - input, input)
    inverse = 1 / (x + count)
    value = inverse * (1 + inverse * (0.5 + inverse * polynomial(inverse * inverse, bernoulli)))
    for k in reversed(range(count)):
        near = x + k
        value = value + 1 / (near * near)
    cosecant = math.pi / prims.sin(math.pi * (input - prims.rint(input)))
    return prims.where(input < 0, cosecant * cosecant - value, value)


def _positive_zeta(s: Array, q: Array, unit: Array) -> Array:
    """Sum ``(unit / (q + k)) ** s`` over k from 0 up, for q >= 0."""
    count, bernoulli = _terms(q)
    inverse = 1 / (q + count)
    factor, rest = s * inverse * inverse, 1 / (s - 1) + 0.5 * inverse
    for k, number in enumerate(bernoulli, 1):
        rest = rest + factor * (number / math.factorial(2 * k))
        factor = factor * ((s + (2 * k - 1)) * (s + 2 * k)) * (inverse * inverse)
    size = prims.power(unit * inverse, s - 1)
    value = prims.where(size == 0, 0, size * unit * rest)  # Where s is huge, the rest diverges.
    for k in reversed(range(count)):
        value = value + prims.power(unit / (q + k), s)
    return value


def _zeta(s: Array, q: Array, unit: Array) -> Array:
    """As ``_positive_zeta``, for any q. Where that is negative, s must be whole."""
    whole = prims.floor(q)
    onwards = _positive_zeta(s, prims.where(q < 0, q - whole, q), unit)
    # The terms below zero are the difference between two sums that run the other way.
    sign = 1 - 2 * prims.fmod(s, 2)
    backwards, beyond = (sign * _positive_zeta(s, x, unit) for x in (whole + 1 - q, 1 - q))
    value = prims.where(q < 0, onwards + backwards - beyond, onwards)
    return prims.where((q <= 0) & (q == whole), math.inf, value)


def _no_derivative_by_exponent(grad: Tensor) -> Tensor:
    raise NotImplementedError("zeta: the derivative by input is not implemented")


@pointwise(
    REAL_TO_FLOAT,
    grads={
        "input": _no_derivative_by_exponent,
        "other": lambda grad, input, other: grad * -input * zeta(input + 1, other),
    },
    namespace="special",
)
def zeta(input: Array, other: Array) -> Array:
    """Return Hurwitz's zeta function: the sum of ``(other + k) ** -input`` over k from 0 up."""
    value = _zeta(input, other, prims.constant(input, 1))
    is_complex = (other < 0) & (other != prims.floor(other)) & (input != prims.floor(input))
    return prims.where(
        input == 1, math.inf, prims.where((input > 1) & ~is_complex, value, math.nan)
    )


@pointwise(REAL_TO_FLOAT, grads={"input": lambda grad, input, n: grad * _polygamma(input, n=n + 1)})
def _polygamma(input: Array, *, n: Array) -> Array:
    s = prims.cast(n, dtypes.float64) + 1
    # Each term takes its share of the factor n!, which alone could overflow.
    unit = prims.cast(prims.exp(prims.lgamma(s) / s), prims.dtype_of(input))
    return (2 * prims.fmod(n, 2) - 1) * _zeta(n + 1, input, unit)


@op(forms=FUNCTION, elementwise=True)
def polygamma(n: int, input: Tensor) -> Tensor:
    """Return the ``n``-th derivative of ``digamma``."""
    if isinstance(n, Tensor) and n.ndim:
        raise TypeError("polygamma: n must be an integer, and comes before the tensor")
    n = operator.index(n)
    if n < 0:
        raise RuntimeError(f"polygamma: n must not be negative, but is {n}")
    return (digamma, _trigamma)[n](input) if n < 2 else _polygamma(input, n=n)


Tensor.polygamma = lambda self, n: polygamma(n, self)  # type: ignore


@op(forms=METHOD, elementwise=True)
def polygamma_(input: Tensor, n: int) -> Tensor:
    """Apply ``polygamma`` in place, and return this tensor."""
    elementwise.check_kind("polygamma_", input.dtype, (dtypes.FLOAT,), RuntimeError)
    return input.copy_(polygamma(n, input.clone()))


@op(inplace=True, elementwise=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """Return the logarithm of the multivariate gamma function in ``p`` dimensions."""
    if input.dtype is dtypes.bool_ or operator.index(p) < 1:
        raise RuntimeError(f"mvlgamma: needs numbers and p >= 1, but got {input.dtype} and {p}")
    elementwise.check_kind("mvlgamma", input.dtype, REAL_TO_FLOAT.accepts)
    dtype = input.dtype if input.dtype.is_floating_point else dtypes.get_default_dtype()
    steps = factories.arange(p, dtype=dtypes.widened(dtype), device=input.device) / 2
    total = lgamma(input.unsqueeze(-1) - steps).sum(-1)
    return (total + p * (p - 1) / 4 * math.log(math.pi)).to(dtype)
