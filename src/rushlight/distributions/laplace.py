"""The Laplace distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._tensor.tensor import Tensor
from rushlight.distributions._bases import LocationScale

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """Falls off exponentially on both sides of ``loc``, by a factor of e for each ``scale``."""

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(2)

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape))
        return self._from_centred(noise.uniform_(dtypes.finfo(noise.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        standard = self._standardized(value)
        return (1 - standard.sign() * (-standard.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._from_centred(2 * value - 1)

    def _from_centred(self, share: Tensor) -> Tensor:
        """Return the quantile for a probability that has been stretched to (-1, 1)."""
        return self.loc - self.scale * share.sign() * (-share.abs()).log1p()

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
