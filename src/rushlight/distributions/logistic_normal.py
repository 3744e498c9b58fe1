"""The logistic-normal distribution."""

from __future__ import annotations

from rushlight.distributions import constraints, transforms
from rushlight.distributions._bases import Parameter
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """Probability vectors, made by stick breaking from ``Normal(loc, scale)``."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True
    loc = property(lambda self: self.base_dist.base_dist.loc)
    scale = property(lambda self: self.base_dist.base_dist.scale)

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        vectors = base if base.batch_shape else base.expand((1,))
        super().__init__(vectors, transforms.StickBreakingTransform(), validate_args)
