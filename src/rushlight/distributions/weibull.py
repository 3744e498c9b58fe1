"""The Weibull distribution."""

from __future__ import annotations

import numpy as np

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import Parameter
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.utils import broadcast_all

__all__ = ["Weibull"]


class Weibull(TransformedDistribution):
    """Has the cdf ``1 - exp(-(x / scale) ** concentration)``."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    _batched = ("base_dist", "scale", "concentration", "concentration_reciprocal")

    def __init__(
        self, scale: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        self.concentration_reciprocal = self.concentration.reciprocal()
        base = Exponential(
            self.scale.new_ones(self.scale.shape, names=self.scale._names), validate_args
        )
        root = transforms.PowerTransform(self.concentration_reciprocal)
        super().__init__(base, [root, transforms.AffineTransform(0, self.scale)], validate_args)

    def _unscaled_moment(self, order: int) -> Tensor:
        return (1 + order * self.concentration_reciprocal).lgamma().exp()

    @property
    def mean(self) -> Tensor:
        return self.scale * self._unscaled_moment(1)

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - self.concentration_reciprocal).pow(self.concentration_reciprocal)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (self._unscaled_moment(2) - self._unscaled_moment(1).square())

    def entropy(self) -> Tensor:
        root = self.concentration_reciprocal
        return 1 + (1 - root) * np.euler_gamma + (self.scale * root).log()
