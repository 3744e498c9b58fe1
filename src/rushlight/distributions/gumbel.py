"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import LocationScale, Parameter
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The limit of maxima: its cdf is ``exp(-exp((loc - x) / scale))``."""

    arg_constraints = LocationScale.arg_constraints
    support = constraints.real
    _batched = ("base_dist", "loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = dtypes.finfo(self.loc.dtype)
        base = Uniform(
            self.loc.new_full(self.loc.shape, limits.tiny, names=self.loc._names),
            1 - limits.eps,
            False,
        )
        log, negate = transforms.ExpTransform().inv, transforms.AffineTransform(0, -1)
        place = transforms.AffineTransform(self.loc, -self.scale)
        super().__init__(base, [log, negate, log, place], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        below = (self.loc - value) / self.scale
        return below - below.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return (-((self.loc - value) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)
