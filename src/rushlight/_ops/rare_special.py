"""Special functions that few programs need. They run on SciPy, as counted fallbacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core.prims import Array
from rushlight._ops import gamma
from rushlight._ops.elementwise import FLOATS, REAL_TO_FLOAT, pointwise
from rushlight._ops.table import Function
from rushlight._tensor.tensor import Tensor

_MAX_DEGREE = 10**7  # Each degree is one step of a recurrence, which nothing can interrupt.
_special = pointwise(REAL_TO_FLOAT, lowered=False, namespace="special")


def _scipy(name: str) -> Function:
    """Return a function of ``scipy.special``."""
    try:
        import scipy.special
    except ImportError as error:
        raise ImportError(
            f"this special function needs SciPy's {name}: install rushlight[scipy]"
        ) from error
    return getattr(scipy.special, name)


def _gamma_density(shape: Tensor, x: Tensor) -> Tensor:
    return ((shape - 1).xlogy(x) - x - gamma.lgamma(shape)).exp()


def _incomplete_gamma(sign: int) -> Callable[[Function], Callable[..., Tensor]]:
    def by_input(grad: Tensor) -> Tensor:
        raise NotImplementedError("the incomplete gamma functions have no derivative by input")

    def by_other(grad: Tensor, input: Tensor, other: Tensor) -> Tensor:
        return sign * grad * _gamma_density(input.to(grad.dtype), other.to(grad.dtype))

    grads = {"input": by_input, "other": by_other}
    return pointwise(FLOATS, lowered=False, tensors=("input", "other"), grads=grads, inplace=True)


@_incomplete_gamma(1)
def igamma(input: Array, other: Array) -> Array:
    """Return the share of the gamma function's integral at ``input`` that lies below ``other``."""
    return _scipy("gammainc")(input, other)


@_incomplete_gamma(-1)
def igammac(input: Array, other: Array) -> Array:
    """Return ``1 - igamma(input, other)``, accurate where that is small."""
    return _scipy("gammaincc")(input, other)


@_special
def airy_ai(input: Array) -> Array:
    """Return the Airy function Ai."""
    # SciPy gives NaN for huge inputs, long after the function has underflowed.
    return _scipy("airy")(np.minimum(input, 200))[0]


@_special
def bessel_j0(input: Array) -> Array:
    """Return the Bessel function of the first kind and order 0."""
    return _scipy("j0")(input)


@_special
def bessel_j1(input: Array) -> Array:
    """Return the Bessel function of the first kind and order 1."""
    return _scipy("j1")(input)


@_special
def bessel_y0(input: Array) -> Array:
    """Return the Bessel function of the second kind and order 0."""
    return _scipy("y0")(input)


@_special
def bessel_y1(input: Array) -> Array:
    """Return the Bessel function of the second kind and order 1."""
    return _scipy("y1")(input)


@_special
def modified_bessel_k0(input: Array) -> Array:
    """Return the modified Bessel function of the second kind and order 0."""
    return _scipy("k0")(input)


@_special
def modified_bessel_k1(input: Array) -> Array:
    """Return the modified Bessel function of the second kind and order 1."""
    return _scipy("k1")(input)


@_special
def scaled_modified_bessel_k0(input: Array) -> Array:
    """Return ``exp(input) * modified_bessel_k0(input)``."""
    return _scipy("k0e")(input)


@_special
def scaled_modified_bessel_k1(input: Array) -> Array:
    """Return ``exp(input) * modified_bessel_k1(input)``."""
    return _scipy("k1e")(input)


def _orthogonal(
    family: str, x: Array, n: Array, *, previous: int = 0, shifted: bool = False
) -> Any:
    """Evaluate degree ``n``, plus ``previous`` times the degree before it.

    A degree is rounded towards zero, and a negative one gives zero.
    """
    if np.any(n > _MAX_DEGREE):
        raise NotImplementedError(f"polynomials of a degree above {_MAX_DEGREE} are not supported")
    evaluate, wide = _scipy(f"eval_{family}"), np.asarray(x, np.float64)
    wide = 2 * wide - 1 if shifted else wide
    degree = np.where(n > 0, n, 0).astype(np.int64)
    value = evaluate(degree, wide)
    if previous:
        value = value + previous * evaluate(degree - 1, wide)
    return np.where(n >= 1, value, n > -1)


@_special
def chebyshev_polynomial_t(x: Array, n: Array) -> Array:
    """Return the Chebyshev polynomial of the first kind and degree ``n``."""
    return _orthogonal("chebyt", x, n)


@_special
def chebyshev_polynomial_u(x: Array, n: Array) -> Array:
    """Return the Chebyshev polynomial of the second kind and degree ``n``."""
    return _orthogonal("chebyu", x, n)


@_special
def chebyshev_polynomial_v(x: Array, n: Array) -> Array:
    """Return the Chebyshev polynomial of the third kind and degree ``n``."""
    return _orthogonal("chebyu", x, n, previous=-1)


@_special
def chebyshev_polynomial_w(x: Array, n: Array) -> Array:
    """Return the Chebyshev polynomial of the fourth kind and degree ``n``."""
    return _orthogonal("chebyu", x, n, previous=1)


@_special
def shifted_chebyshev_polynomial_t(x: Array, n: Array) -> Array:
    """Return ``chebyshev_polynomial_t(2 * x - 1, n)``."""
    return _orthogonal("chebyt", x, n, shifted=True)


@_special
def shifted_chebyshev_polynomial_u(x: Array, n: Array) -> Array:
    """Return ``chebyshev_polynomial_u(2 * x - 1, n)``."""
    return _orthogonal("chebyu", x, n, shifted=True)


@_special
def shifted_chebyshev_polynomial_v(x: Array, n: Array) -> Array:
    """Return ``chebyshev_polynomial_v(2 * x - 1, n)``."""
    return _orthogonal("chebyu", x, n, previous=-1, shifted=True)


@_special
def shifted_chebyshev_polynomial_w(x: Array, n: Array) -> Array:
    """Return ``chebyshev_polynomial_w(2 * x - 1, n)``."""
    return _orthogonal("chebyu", x, n, previous=1, shifted=True)


@_special
def hermite_polynomial_h(x: Array, n: Array) -> Array:
    """Return the physicists' Hermite polynomial of degree ``n``."""
    return _orthogonal("hermite", x, n)


@_special
def hermite_polynomial_he(x: Array, n: Array) -> Array:
    """Return the probabilists' Hermite polynomial of degree ``n``."""
    return _orthogonal("hermitenorm", x, n)


@_special
def laguerre_polynomial_l(x: Array, n: Array) -> Array:
    """Return the Laguerre polynomial of degree ``n``."""
    return _orthogonal("laguerre", x, n)


@_special
def legendre_polynomial_p(x: Array, n: Array) -> Array:
    """Return the Legendre polynomial of degree ``n``."""
    return _orthogonal("legendre", x, n)
