"""The log-normal distribution."""

from __future__ import annotations

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import Parameter, forwarded
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of ``Normal(loc, scale)``."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
    loc = forwarded("base_dist", "loc")
    scale = forwarded("base_dist", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(
            Normal(loc, scale, validate_args), transforms.ExpTransform(), validate_args
        )

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * (2 * self.loc + self.scale.square()).exp()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
