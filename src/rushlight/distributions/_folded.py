"""The base of distributions that are the absolute value of a symmetric one."""

from __future__ import annotations

import math

from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import LocationScale, Parameter, forwarded
from rushlight.distributions.transformed_distribution import TransformedDistribution


class Folded(TransformedDistribution):
    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale = forwarded("base_dist", "scale")
    _unfolded: type[LocationScale]

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        base = self._unfolded(0, scale, validate_args=False)
        super().__init__(base, transforms.AbsTransform(), validate_args)

    @property
    def mode(self) -> Tensor:
        return factories.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        value = factories.as_tensor(value, device=self.scale.device)
        return (self.base_dist.log_prob(value) + math.log(2)).where(value >= 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return 2 * self.base_dist.cdf(value) - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((prob + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
