"""Statistics made of plain reductions: moments, with or without NaNs, and limits on norms."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.shapes import wrap_dim
from rushlight._names import rules
from rushlight._ops import checks, complex_numbers, reductions
from rushlight._ops.reductions import Dims
from rushlight._ops.table import FLOAT32, FUNCTION, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_RENORM_EPSILON = 1e-7
# Both dims of the result run over the variables, and only one can have their name.
_BY_VARIABLE = rules.pattern("v _", input="v o", fweights="o", aweights="o")


@op(names=rules.remove)
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Like ``sum``, with NaNs counted as zero."""
    if input.dtype._kind >= dtypes.FLOAT:
        input = input.where(input == input, 0)
    return input.sum(dim, keepdim, dtype=dtype)


@op(names=rules.remove)
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Like ``mean``, with NaNs left out."""
    reductions.inexact_dtype("nanmean", input)
    dtype = reductions.inexact_dtype("nanmean", input, dtype)
    total = nansum(input, dim, keepdim, dtype=dtypes.widened(dtype))
    return (total / (input == input).sum(dim, keepdim)).to(dtype)


@op(gpu_autocast=FLOAT32, names=rules.unify_and_drop)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """Return the ``p``-norm of ``input - other``."""
    return reductions.norm(input - other, p)


@op(inplace=True, gpu_autocast=FLOAT32, names=rules.keep)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scale down each slice along ``dim`` whose ``p``-norm is above ``maxnorm``, to that norm."""
    if input.ndim < 2:
        raise RuntimeError(f"renorm: needs at least 2 dims, got {input.ndim}")
    if isinstance(p, complex) or isinstance(maxnorm, complex) or not (p > 0 and maxnorm >= 0):
        raise RuntimeError(f"renorm: p must be above 0 and maxnorm not below, got {p}, {maxnorm}")
    others = tuple(at for at in range(input.ndim) if at != wrap_dim(dim, input.ndim))
    wide = input.to(dtypes.widened(reductions.inexact_dtype("renorm", input)))
    if not input.numel():
        return input.clone()
    norms = reductions.norm(wide, p, others, True)
    exceeds = norms > maxnorm
    limit = norms.new_full((), maxnorm).where(exceeds, 1)
    return (wide * (limit / (norms + _RENORM_EPSILON).where(exceeds, 1))).to(input.dtype)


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


def _checked_weights(name: str, weights: Tensor | None, count: int, kind: int) -> Tensor | None:
    if weights is None:
        return None
    if weights.ndim > 1 or weights.numel() != count or weights.dtype._kind != kind:
        numbers = "integers" if kind == dtypes.INTEGER else "floats"
        raise RuntimeError(
            f"cov: {name} must be {count} {numbers}, one for each observation, "
            f"not {weights.dtype} {list(weights.shape)}"
        )
    return checks.between(weights, 0, math.inf, f"cov: {name} must not be negative")


def _weighted_moments(
    rows: Tensor, weights: Tensor, aweights: Tensor | None, correction: int
) -> tuple[Tensor, Tensor]:
    """Return the weighted products of the centred rows, and their degrees of freedom."""
    total = weights.sum()
    if weights.numel():
        total = checks.between(total, math.ulp(0), math.inf, "cov: the weights add up to zero")
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    lost = correction
    if aweights is not None and correction:
        lost = correction * (weights * aweights).sum() / total
    weighted = centred * weights
    return centred.to(weighted.dtype) @ weighted.mH, (total - lost).clamp_min(0)


@op(names=_BY_VARIABLE)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """Return the covariances of the rows, each of which is one variable's observations.

    ``fweights`` says how often each observation occurred, and ``aweights`` how much it matters.
    """
    if input.ndim > 2 or input.dtype is dtypes.bool_:
        raise RuntimeError(
            f"cov: expected at most 2 dims of numbers, not {input.dtype} {list(input.shape)}"
        )
    rows = input if input.ndim == 2 else input.reshape(1, -1)
    count = rows.shape[1]
    fweights = _checked_weights("fweights", fweights, count, dtypes.INTEGER)
    aweights = _checked_weights("aweights", aweights, count, dtypes.FLOAT)
    weights = (
        aweights if fweights is None else fweights if aweights is None else fweights * aweights
    )
    if weights is not None:
        products, freedom = _weighted_moments(rows, weights, aweights, correction)
        return standalone((products / freedom).squeeze())
    wide = rows.to(dtypes.widened(rows.dtype))
    centred = wide - wide.sum(1, keepdim=True) / count
    result = (centred @ centred.mH / max(count - correction, 0)).squeeze()
    return standalone(result.to(rows.dtype) if rows.is_floating_point() else result)


@op(names=_BY_VARIABLE)
def corrcoef(input: Tensor) -> Tensor:
    """Return the correlation coefficients of the rows."""
    if input.ndim > 2:
        raise RuntimeError(f"corrcoef: expected at most 2 dims, got {input.ndim}")
    covariance = cov(input)
    if not covariance.ndim:
        return covariance / covariance
    spread = covariance.diagonal().real.sqrt()
    result = covariance / spread.unsqueeze(1) / spread
    # Rounding can carry a perfect correlation just past 1.
    if not result.is_complex():
        return result.clamp(-1, 1)
    parts = complex_numbers.view_as_real(result).clamp(-1, 1)
    return standalone(complex_numbers.view_as_complex(parts))
