"""The half-Cauchy distribution."""

from __future__ import annotations

import math

from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions._folded import Folded
from rushlight.distributions.cauchy import Cauchy

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The absolute value of ``Cauchy(0, scale)``."""

    _unfolded = Cauchy

    @property
    def mean(self) -> Tensor:
        return factories.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance
