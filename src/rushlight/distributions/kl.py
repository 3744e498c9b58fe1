"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable

from rushlight._tensor.tensor import Tensor
from rushlight.distributions._divergences import RULES, Rule
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["kl_divergence", "register_kl"]

_KL_REGISTRY: dict[tuple[type, type], Rule] = dict(RULES)


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Return a decorator that makes a function the divergence for these classes."""
    for each in (type_p, type_q):
        if not isinstance(each, type):
            raise TypeError(f"register_kl: expected a class of distribution, not {each!r}")

    def register(rule: Rule) -> Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        _rule_for.cache_clear()
        return rule

    return register


@functools.lru_cache(maxsize=1024)
def _rule_for(type_p: type, type_q: type) -> Rule:
    """Return the rule for the nearest base classes. Where two are as near, ``p`` decides."""
    ours, theirs = type_p.__mro__, type_q.__mro__
    pairs = [pair for pair in itertools.product(ours, theirs) if pair in _KL_REGISTRY]
    if not pairs:
        raise NotImplementedError(
            f"no KL divergence is known from {type_p.__name__} to {type_q.__name__}"
        )
    best, rival = pairs[0], min(pairs, key=lambda pair: theirs.index(pair[1]))
    if _KL_REGISTRY[best] is not _KL_REGISTRY[rival]:
        wanted = f"register_kl({best[0].__name__}, {rival[1].__name__})"
        warnings.warn(f"two KL rules fit equally well; add {wanted}", RuntimeWarning, stacklevel=3)
    return _KL_REGISTRY[best]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the mean under ``p`` of ``p.log_prob(x) - q.log_prob(x)``, for each of the batch."""
    classes: tuple[type, type] = type(p), type(q)
    return _rule_for(*classes)(p, q)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: reinterpreted_batch_ndims must be the same")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: transforms and event shapes must be the same")
    return kl_divergence(p.base_dist, q.base_dist)
