"""The negative binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._ops import variates
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import Parameter, ProbsOrLogits
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F

__all__ = ["NegativeBinomial"]


class NegativeBinomial(ProbsOrLogits):
    """The number of successes before ``total_count`` failures, which need not be a whole number."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _batched = ("total_count", *ProbsOrLogits._batched)

    def __init__(
        self,
        total_count: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        chance, total_count = broadcast_all(
            *broadcast_all(self._choose(probs, logits)), total_count
        )
        self._keep(chance)
        self.total_count = total_count.to(chance.dtype)
        super().__init__(chance.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rates = Gamma(self.total_count, (-self.logits).exp(), validate_args=False)
        return variates.poisson(rates.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        failures, trials = self.total_count, self.total_count + value
        some = trials != 0  # With no trials there is one way, and lgamma(1) is 0.
        ways = trials.where(some, 1).lgamma() - (value + 1).lgamma()
        ways = (ways - failures.where(some, 1).lgamma()).where(some, 0)
        return ways + value * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)
