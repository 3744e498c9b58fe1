"""Differentiable stand-ins for a coin flip (Maddison, Mnih and Teh, 2017)."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import Parameter, ProbsOrLogits, forwarded
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import broadcast_all, probs_to_logits
from rushlight.nn import functional as F

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(ProbsOrLogits):
    """A ``RelaxedBernoulli``'s logit: ``logits`` plus logistic noise, over ``temperature``."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.real

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._keep(*broadcast_all(self._choose(probs, logits)))
        super().__init__(self._param.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self._param.new_empty(self._extended_shape(sample_shape)).uniform_()
        logits = probs_to_logits(self.probs, is_binary=True)  # Finite, unlike the given ones.
        return (logits + probs_to_logits(noise, is_binary=True)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        logits, temperature = broadcast_all(self.logits, self.temperature)
        noise = value * temperature - logits
        return temperature.log() + F.logsigmoid(noise) + F.logsigmoid(-noise)


class RelaxedBernoulli(TransformedDistribution):
    """Lies in (0, 1), and tends to a ``Bernoulli`` as ``temperature`` falls."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.unit_interval
    has_rsample = True
    temperature = forwarded("base_dist", "temperature")
    probs = forwarded("base_dist", "probs")
    logits = forwarded("base_dist", "logits")

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, transforms.SigmoidTransform(), validate_args)
