"""Small numerical ops that build on the arithmetic, reduction and complex families."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._ops import arithmetic, comparison, complex_numbers, copies, elementwise, reductions
from rushlight._ops.elementwise import REAL_TO_FLOAT, pointwise
from rushlight._ops.table import FLOAT32, FUNCTION, METHOD, op
from rushlight._tensor.tensor import Number, Tensor


@op(forms=FUNCTION, elementwise=True)
def rsub(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """Return ``other - alpha * input``."""
    return arithmetic.sub(other, input, alpha=None if alpha == 1 else alpha)


def _xlogy_by_input(grad: Tensor, input: Tensor, other: Any) -> Tensor:
    return xlogy(grad, other).masked_fill((input == 0) & (other <= 0), 0)


@pointwise(
    REAL_TO_FLOAT,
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


@op(names=rules.unify)
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Subtract from each element the one before it along ``dim``, ``n`` times over."""
    if not input.ndim or n < 0:
        raise RuntimeError(f"diff: needs at least one dim and n >= 0, got {input.ndim} and {n}")
    if not n:
        return input.clone()
    if prepend is not None or append is not None:
        input = copies.cat([each for each in (prepend, input, append) if each is not None], dim)
    size = input.size(dim)
    for length in range(size - 1, max(size - 1 - n, -1), -1):
        later, earlier = input.narrow(dim, 1, length), input.narrow(dim, 0, length)
        input = later ^ earlier if input.dtype is dtypes.bool_ else later - earlier
    return input


def _mean_beside(spread: Tensor, input: Tensor, args: Any, kwargs: Any) -> tuple[Tensor, Tensor]:
    dim = args[0] if args and not isinstance(args[0], bool) else kwargs.get("dim")
    return spread, reductions.mean(input, dim).view(spread.shape)


@op(forms=FUNCTION, names=rules.same_as(reductions.var))
def var_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """Return the variance and the mean. The arguments are those of ``var``."""
    return _mean_beside(reductions.var(input, *args, **kwargs), input, args, kwargs)


@op(forms=FUNCTION, names=rules.same_as(reductions.var))
def std_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """Return the standard deviation and the mean. The arguments are those of ``var``."""
    return _mean_beside(reductions.std(input, *args, **kwargs), input, args, kwargs)


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Return the complex numbers with the given magnitudes and angles."""
    elementwise.check_kind("polar", abs.dtype, (dtypes.FLOAT,))
    if abs.dtype is not angle.dtype:
        raise RuntimeError(f"polar: abs is {abs.dtype}, but angle is {angle.dtype}")
    return complex_numbers.complex__(abs * angle.cos(), abs * angle.sin())


@pointwise(REAL_TO_FLOAT, grads={"input": lambda grad: grad.new_zeros(grad.shape)})
def _real_angle(input: Array) -> Array:
    upright = prims.where(input == input, 0, input)
    return prims.where(input < 0, math.pi, upright)


@op(elementwise=True)
def angle(input: Tensor) -> Tensor:
    """Return the angle of each number in the complex plane, from -pi to pi."""
    if not input.dtype.is_complex:
        return _real_angle(input)
    # Moving zero along its own axis keeps its angle, and avoids a NaN gradient there.
    real, is_zero = input.real, input == 0
    away = comparison.where(is_zero, real.new_ones(()).copysign(real.detach()), real)
    return comparison.where(is_zero, input.imag.detach(), input.imag).atan2(away)
