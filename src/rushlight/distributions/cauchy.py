"""The Cauchy distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions._bases import LocationScale

__all__ = ["Cauchy"]


class Cauchy(LocationScale):
    """Has the median ``loc``, and half of its mass within ``scale`` of that. It has no mean."""

    @property
    def mean(self) -> Tensor:
        return factories.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return factories.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_()
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardized(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
