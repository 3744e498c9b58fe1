"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._ops import factories, variates
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import Parameter, ProbsOrLogits
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F

__all__ = ["Binomial"]


class Binomial(ProbsOrLogits):
    """The number of successes in ``total_count`` independent trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Bernoulli.arg_constraints}
    has_enumerate_support = True
    _batched = ("total_count", *ProbsOrLogits._batched)

    def __init__(
        self,
        total_count: Parameter = 1,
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

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return variates.binomial(self.total_count.expand(shape), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        failures = self.total_count - value
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + value * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(expand=False))
        return -(log_probs.exp() * log_probs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        count = self.total_count.max()
        if self.total_count.min() != count:
            raise NotImplementedError("Binomial: only a batch with one total_count can be listed")
        values = factories.arange(int(count) + 1, dtype=count.dtype, device=count.device)
        return self._enumerated(values, expand, self._param)
