"""Formulas for KL(p, q). Between families, they are q's cross-entropy less p's entropy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import _gaussian
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.geometric import Geometric
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.half_normal import HalfNormal
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rushlight.distributions.multivariate_normal import MultivariateNormal
from rushlight.distributions.normal import Normal
from rushlight.distributions.one_hot_categorical import OneHotCategorical
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import _named_after, _unnamed, broadcast_all
from rushlight.nn import functional as F

Rule = Callable[[Any, Any], Tensor]
RULES: dict[tuple[type, type], Rule] = {}
_ON_THE_LINE = (Normal, Laplace, Gumbel)
_ON_THE_HALF_LINE = (Exponential, Gamma)


def _rule(
    sources: type | tuple[type, ...], targets: type | tuple[type, ...]
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        sides = (each if isinstance(each, tuple) else (each,) for each in (sources, targets))
        for p, q in itertools.product(*sides):
            RULES[p, q] = rule
        return rule

    return register


def _infinite_where(condition: Tensor, divergence: Tensor) -> Tensor:
    return divergence.where(~condition, math.inf)


def _no_formula(p: Distribution, q: Distribution, reason: str) -> NotImplementedError:
    pair = f"{type(p).__name__} to {type(q).__name__}"
    return NotImplementedError(f"no KL divergence is known from {pair} {reason}")


# Within one family.


@_rule(ExponentialFamily, ExponentialFamily)
def _exponential_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_formula(p, q, "because they are different families")
    own, cross = p._cross_entropy_without_carrier(p, q)
    return cross - own


@_rule(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return 0.5 * (ratio - 1 - ratio.log() + ((p.loc - q.loc) / q.scale).square())


@_rule(HalfNormal, HalfNormal)
def _half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normals(p.base_dist, q.base_dist)


@_rule(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    gap, ratio = (p.loc - q.loc).abs(), p.scale / q.scale
    return gap / q.scale + ratio * (-gap / p.scale).exp() - ratio.log() - 1


@_rule(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    gap = (p.loc - q.loc).square() + (p.scale - q.scale).square()
    return (gap / (4 * p.scale * q.scale)).log1p()


@_rule(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - 1 - ratio.log()


@_rule(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    ours, theirs, ratio = p.concentration, q.concentration, q.rate / p.rate
    of_shapes = (ours - theirs) * ours.digamma() + theirs.lgamma() - ours.lgamma()
    return of_shapes + ours * (ratio - 1) - theirs * ratio.log()


@_rule(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    norms = q._log_normalizer(q.concentration) - p._log_normalizer(p.concentration)
    return norms + ((p.concentration - q.concentration) * p._mean_log()).sum(-1)


@_rule(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _dirichlets(p._dirichlet, q._dirichlet)


def _outcome(ours: Tensor, theirs: Tensor, log_ratio: Tensor) -> Tensor:
    """Return one outcome's term: zero if p rules it out, and else infinite if q does."""
    return _infinite_where(theirs == 0, ours * log_ratio).where(ours != 0, 0)


def _log_ratios(p: Any, q: Any) -> tuple[Tensor, Tensor]:
    """Return log(p / q) for a success and for a failure."""
    success = F.logsigmoid(p.logits) - F.logsigmoid(q.logits)
    return success, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits)


@_rule(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    success, failure = _log_ratios(p, q)
    return _outcome(p.probs, q.probs, success) + _outcome(1 - p.probs, 1 - q.probs, failure)


@_rule(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise _no_formula(p, q, "with a larger total_count")
    success, failure = _log_ratios(p, q)
    trial = p.probs * success + (1 - p.probs) * failure
    return _infinite_where(p.total_count > q.total_count, p.total_count * trial)


@_rule(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    success, failure = _log_ratios(p, q)
    return success + p.mean * failure


@_rule(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return p.rate * (p.rate.log() - q.rate.log()) + q.rate - p.rate


@_rule(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    # Masked logits are -inf on both sides, and their difference must not reach the gradient.
    possible = (p.probs != 0) & (q.probs != 0)
    log_ratio = p.logits.where(possible, 0) - q.logits.where(possible, 0)
    return _outcome(p.probs, q.probs, log_ratio).sum(-1)


@_rule(OneHotCategorical, OneHotCategorical)
def _one_hots(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categoricals(p._categorical, q._categorical)


@_rule(
    (MultivariateNormal, LowRankMultivariateNormal), (MultivariateNormal, LowRankMultivariateNormal)
)
def _gaussians(p: _gaussian.Gaussian, q: _gaussian.Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: events of {p.event_shape} and {q.event_shape} differ")
    offset = p.loc - q.loc
    return _named_after(offset, _unnamed_gaussians(p, q, _unnamed(offset)), dropped=1)


def _unnamed_gaussians(p: _gaussian.Gaussian, q: _gaussian.Gaussian, offset: Tensor) -> Tensor:
    # The trace of q's precision times p's covariance, taken column by column of p's factor.
    factor, diagonal = p._covariance_parts()
    factor = factor.reshape((1,) * (offset.ndim + 1 - factor.ndim) + factor.shape)
    trace = q._squared_distance(factor.movedim(-1, 0)).sum(0)
    if diagonal is not None:
        trace = trace + (diagonal * q._precision_diagonal()).sum(-1)
    volumes = q._log_det() - p._log_det()
    return 0.5 * (volumes + trace + q._squared_distance(offset) - p.event_shape[0])


# Between families.


def _ends(p: Any) -> tuple[Any, Any]:
    return p.support.lower_bound, getattr(p.support, "upper_bound", math.inf)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    if isinstance(p, Uniform):
        return _mean_log_between(p.low, p.high)
    if isinstance(p, Pareto):
        return p.scale.log() + p.alpha.reciprocal()
    if isinstance(p, Beta):
        return p._dirichlet._mean_log()[..., 0]
    return -np.euler_gamma - p.rate.log()  # An exponential.


def _log_mean_decay(p: Any, loc: Tensor, scale: Tensor) -> Tensor:
    """Return the logarithm of the mean of ``exp((loc - x) / scale)``."""
    if isinstance(p, Normal):
        return (loc - p.loc) / scale + (p.scale / scale).square() / 2
    if isinstance(p, Gumbel):
        return (loc - p.loc) / scale + (1 + p.scale / scale).lgamma()
    if isinstance(p, Uniform):
        width = (p.high - p.low) / scale
        return (loc - p.low) / scale + (-(-width).expm1() / width).log()
    shape = p.concentration if isinstance(p, Gamma) else 1
    return loc / scale - shape * (p.rate * scale).reciprocal().log1p()


@_rule((Beta, Gumbel, Laplace, Pareto, Uniform, *_ON_THE_HALF_LINE), Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    spread = (p.variance + (p.mean - q.loc).square()) / q.variance
    return (spread - 1) / 2 + q.entropy() - p.entropy()


@_rule(Normal, Laplace)
def _normal_to_laplace(p: Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = (
        p.scale * math.sqrt(2) * (gap * gap.erf() + (-gap.square()).exp() / math.sqrt(math.pi))
    )
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@_rule((Gumbel, Normal, Uniform, *_ON_THE_HALF_LINE), Gumbel)
def _to_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    decay = _log_mean_decay(p, q.loc, q.scale).exp()
    return decay + (p.mean - q.loc) / q.scale + q.scale.log() - p.entropy()


def _unless_negative(p: Distribution, divergence: Tensor) -> Tensor:
    return _infinite_where(p.low < 0, divergence) if isinstance(p, Uniform) else divergence


@_rule((Beta, Gamma, Pareto, Uniform), Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _unless_negative(p, q.rate * p.mean - q.rate.log() - p.entropy())


@_rule((Beta, Exponential, Pareto, Uniform), Gamma)
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    cross = q.rate * p.mean - (q.concentration - 1) * _mean_log(p)
    return _unless_negative(p, cross + q._log_normalizer(*q._natural_params) - p.entropy())


@_rule((Pareto, Uniform), Pareto)
def _to_pareto(p: Distribution, q: Pareto) -> Tensor:
    cross = (q.alpha + 1) * _mean_log(p) - q.alpha * q.scale.log() - q.alpha.log()
    return _infinite_where(q.scale > _ends(p)[0], cross - p.entropy())


@_rule((Beta, Uniform), Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    low, high = _ends(p)
    return _infinite_where((q.low > low) | (q.high < high), q.entropy() - p.entropy())


@_rule(Uniform, Beta)
def _uniform_to_beta(p: Uniform, q: Beta) -> Tensor:
    heads = (q.concentration1 - 1) * _mean_log(p)
    tails = (q.concentration0 - 1) * _mean_log_between(1 - p.high, 1 - p.low)
    cross = q._log_normalizer(*q._natural_params) - heads - tails
    return _infinite_where((p.low < 0) | (p.high > 1), cross - p.entropy())


@_rule(Bernoulli, Poisson)
def _bernoulli_to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs * q.rate.log() - p.entropy()


@_rule(_ON_THE_LINE, (Beta, Pareto, Uniform, *_ON_THE_HALF_LINE))
@_rule(_ON_THE_HALF_LINE, (Beta, Pareto, Uniform))
@_rule(Pareto, (Beta, Uniform))
@_rule(Beta, Pareto)
@_rule(Poisson, (Bernoulli, Binomial))
def _beyond_the_support(p: Distribution, q: Distribution) -> Tensor:
    return factories.full_like(broadcast_all(p.mean, q.mean)[0], math.inf, dtype=p.mean.dtype)
