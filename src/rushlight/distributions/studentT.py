"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import LocationScale, Parameter
from rushlight.distributions.chi2 import Chi2
from rushlight.distributions.utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(LocationScale):
    """Has ``df`` degrees of freedom, and is shifted by ``loc`` and stretched by ``scale``."""

    arg_constraints = {"df": constraints.positive, **LocationScale.arg_constraints}
    _batched = ("df", "loc", "scale")

    def __init__(
        self,
        df: Parameter,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Tensor:
        df = self.df.where(self.df > 2, 3)  # Any valid stand-in keeps NaN out of the gradient.
        finite = self.scale.square() * df / (df - 2)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.df.new_empty(self._extended_shape(sample_shape)).normal_()
        spread = Chi2(self.df, validate_args=False).rsample(sample_shape)
        return self.loc + self.scale * noise * (spread / self.df).rsqrt()

    def _log_norm(self) -> Tensor:
        half = self.df / 2
        width = self.scale.log() + (math.pi * self.df).log() / 2
        return width + half.lgamma() - (half + 0.5).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        falloff = (self._standardized(value).square() / self.df).log1p()
        return -0.5 * (self.df + 1) * falloff - self._log_norm()

    def entropy(self) -> Tensor:
        half = self.df / 2
        return (half + 0.5) * ((half + 0.5).digamma() - half.digamma()) + self._log_norm()
