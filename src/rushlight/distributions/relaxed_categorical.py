"""Differentiable stand-ins for a one-hot choice (Maddison, Mnih and Teh, 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import Parameter, forwarded
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import clamp_probs

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(Distribution):
    """The logarithm of a ``RelaxedOneHotCategorical``."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.real_vector
    has_rsample = True
    _batched = ("_categorical",)
    probs = forwarded("_categorical", "probs")
    logits = forwarded("_categorical", "logits")
    param_shape = forwarded("_categorical", "param_shape")

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.logits.new_empty(self._extended_shape(sample_shape)).uniform_()
        gumbels = -(-clamp_probs(noise).log()).log()
        return ((self.logits + gumbels) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        count = self.event_shape[0]
        temperature = factories.as_tensor(self.temperature, self.logits.dtype)
        scores = (self.logits - value * temperature).log_softmax(-1).sum(-1)
        return scores + ((count - 1) * temperature.log() + math.lgamma(count))


class RelaxedOneHotCategorical(TransformedDistribution):
    """Lies in the simplex, and tends to a ``OneHotCategorical`` as ``temperature`` falls."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.simplex
    has_rsample = True
    temperature = forwarded("base_dist", "temperature")
    probs = forwarded("base_dist", "probs")
    logits = forwarded("base_dist", "logits")

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, transforms.ExpTransform(), validate_args)
