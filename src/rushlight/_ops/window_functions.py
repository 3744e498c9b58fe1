"""Window functions. Each is computed in double precision, and then rounded.

A symmetric window ends as it starts. A periodic one is the next longer, without its last sample.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core import devices, dtypes
from rushlight._names import rules
from rushlight._ops.factories import arange, build
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tensor import Tensor

# A window's height, from each sample's number and that of the last sample of a symmetric window.
Curve = Callable[[Tensor, int], Tensor]
_BLACKMAN = (0.42, 0.5, 0.08)
_NUTTALL = (0.3635819, 0.4891775, 0.1365995, 0.0106411)


def _sampled(
    name: str, curve: Curve, length: int, symmetric: bool, options: dict[str, Any]
) -> Tensor:
    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        if not dtype.is_floating_point:
            raise RuntimeError(f"{name}: the dtype must be floating point, not {dtype}")
        samples = arange(length, dtype=dtypes.float64, device=device)
        last = length if length > 1 and not symmetric else max(length - 1, 0)
        return curve(samples, last).to(dtype)

    if operator.index(length) < 0:
        raise RuntimeError(f"{name}: the length must not be negative, but is {length}")
    return build(make, **options)


def _signal_window(name: str, curve: Curve, M: int, sym: bool, options: dict[str, Any]) -> Tensor:
    """The windows in ``signal`` raise another type of error, and refuse the half types."""
    if M < 0:
        raise ValueError(f"{name}: the length must not be negative, but is {M}")
    dtype = dtypes.parse(options.get("dtype"), dtypes.get_default_dtype())
    if dtype not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"{name}: the dtype must be float32 or float64, not {dtype}")
    return _sampled(name, curve, M, sym, options)


def _stretched(shape: Callable[[Tensor], Tensor]) -> Curve:
    """Spread a function on [-1, 1] over the window. A lone sample is 1."""
    return lambda n, last: shape(2 * n / last - 1) if last else n.new_ones(n.shape)


def _cosines(weights: Sequence[float]) -> Curve:
    def shape(x: Tensor) -> Tensor:
        total = x.new_full(x.shape, weights[0])
        for k, weight in enumerate(weights[1:], 1):
            total = total + weight * (x * (k * math.pi)).cos()
        return total

    return _stretched(shape)


def _kaiser(beta: float) -> Curve:
    return _stretched(lambda x: (beta * (1 - x * x).sqrt()).i0() / x.new_full((), beta).i0())


_triangle = _stretched(lambda x: 1 - x.abs())


@op(forms=FUNCTION, names=rules.new)
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Return one period of a raised cosine."""
    return _sampled("hann_window", _cosines((0.5, 0.5)), window_length, not periodic, options)


@op(forms=FUNCTION, names=rules.new)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Any,
) -> Tensor:
    """Return one period of ``alpha - beta * cos(x)``."""
    return _sampled("hamming_window", _cosines((alpha, beta)), window_length, not periodic, options)


@op(forms=FUNCTION, names=rules.new)
def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Return Blackman's sum of three cosines."""
    return _sampled("blackman_window", _cosines(_BLACKMAN), window_length, not periodic, options)


@op(forms=FUNCTION, names=rules.new)
def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Return a triangle that starts at zero."""
    return _sampled("bartlett_window", _triangle, window_length, not periodic, options)


@op(forms=FUNCTION, names=rules.new)
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
) -> Tensor:
    """Return Kaiser's window, which narrows as ``beta`` grows."""
    return _sampled("kaiser_window", _kaiser(beta), window_length, not periodic, options)


@op(namespace="signal.windows", names=rules.new)
def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """Return one period of the sum of ``(-1) ** k * a[k] * cos(k * x)``."""
    if not (weights := list(a)):
        raise ValueError("general_cosine: there must be at least one coefficient")
    return _signal_window("general_cosine", _cosines(weights), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """Return one period of ``alpha - (1 - alpha) * cos(x)``."""
    return _signal_window("general_hamming", _cosines((alpha, 1 - alpha)), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return one period of ``0.54 - 0.46 * cos(x)``."""
    return _signal_window("hamming", _cosines((0.54, 0.46)), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return one period of a raised cosine."""
    return _signal_window("hann", _cosines((0.5, 0.5)), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return Blackman's sum of three cosines."""
    return _signal_window("blackman", _cosines(_BLACKMAN), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return Nuttall's sum of four cosines."""
    return _signal_window("nuttall", _cosines(_NUTTALL), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return a triangle that starts at zero."""
    return _signal_window("bartlett", _triangle, M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """Return Kaiser's window, which narrows as ``beta`` grows."""
    if beta < 0:
        raise ValueError(f"kaiser: beta must not be negative, but is {beta}")
    return _signal_window("kaiser", _kaiser(beta), M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Return the positive half of a sine wave."""

    def curve(n: Tensor, last: int) -> Tensor:
        return ((n + 0.5) * (math.pi / (last + 1))).sin()

    return _signal_window("cosine", curve, M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """Return a bell curve whose standard deviation is ``std`` samples."""

    def curve(n: Tensor, last: int) -> Tensor:
        return (((n - last / 2) / std).square() / -2).exp()

    if std <= 0:
        raise ValueError(f"gaussian: std must be positive, but is {std}")
    return _signal_window("gaussian", curve, M, sym, options)


@op(namespace="signal.windows", names=rules.new)
def exponential(
    M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any
) -> Tensor:
    """Return a peak at ``center`` that falls by a factor of e every ``tau`` samples."""

    def curve(n: Tensor, last: int) -> Tensor:
        return ((n - (last / 2 if center is None else center)).abs() / -tau).exp()

    if tau <= 0:
        raise ValueError(f"exponential: tau must be positive, but is {tau}")
    if sym and center is not None:
        raise ValueError("exponential: a symmetric window takes no center")
    return _signal_window("exponential", curve, M, sym, options)
