"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import forwarded
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _named_after

__all__ = ["Multinomial"]


class Multinomial(Distribution):
    """How often each category comes up in ``total_count`` draws.

    ``log_prob`` takes the number of draws from its argument, which may have fewer.
    """

    arg_constraints = Categorical.arg_constraints
    _batched = ("_categorical",)
    probs = forwarded("_categorical", "probs")
    logits = forwarded("_categorical", "logits")
    param_shape = forwarded("_categorical", "param_shape")

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial: total_count must be one int for the batch")
        self.total_count = total_count
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        chosen = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = _named_after(self.probs, chosen.new_zeros(self._extended_shape(sample_shape)))
        return counts.scatter_add(-1, chosen, chosen.new_ones(chosen.shape)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        logits = self.logits.where((value != 0) | (self.logits != -math.inf), 0)
        ways = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + (value * logits).sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(expand=False)
        repeats = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        orders = math.lgamma(self.total_count + 1) - repeats
        return self.total_count * self._categorical.entropy() - orders
