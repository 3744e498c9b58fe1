"""Distributions that are functions of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._bases import forwarded
from rushlight.distributions._transform_base import added_dims, with_event_dim
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent
from rushlight.distributions.transforms import ComposeTransform, Transform
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """Samples of ``base_distribution``, passed through each of ``transforms`` in turn."""

    arg_constraints = {}
    _batched: tuple[str, ...] = ("base_dist",)
    has_rsample = forwarded("base_dist", "has_rsample")

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Any],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = transforms if isinstance(transforms, list) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms}")
        whole = ComposeTransform(self.transforms)
        base, needed = base_distribution, whole.domain.event_dim
        given = base.batch_shape + base.event_shape
        if len(given) < needed:
            raise ValueError(f"the transforms need {needed} dims, but samples have {list(given)}")
        shape = tuple(whole.forward_shape(given))
        # The transforms' own parameters may enlarge the batch, and each element needs a draw.
        if (enlarged := tuple(whole.inverse_shape(shape))) != given:
            base = base.expand(enlarged[: len(enlarged) - len(base.event_shape)])
        if needed > len(base.event_shape):
            base = Independent(base, needed - len(base.event_shape))
        self.base_dist: Any = base
        cut = len(shape) - len(base.event_shape) - added_dims(whole)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        if not self.transforms:
            return self.base_dist.support
        return with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def _forward(self, value: Tensor) -> Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        stretch: Any = 0
        dims = len(self.event_shape)
        for transform in reversed(self.transforms):
            source = transform.inv(value)
            terms = transform.log_abs_det_jacobian(source, value)
            dims -= added_dims(transform)
            stretch = stretch + _sum_rightmost(terms, dims - transform.domain.event_dim)
            value = source
        base = self.base_dist
        return _sum_rightmost(base.log_prob(value), dims - len(base.event_shape)) - stretch

    def _oriented(self, share: Tensor) -> Tensor:
        """Swap the two tails wherever the transforms reverse the order of values."""
        sign = math.prod(each.sign for each in self.transforms)
        return sign * share + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(value)
        return self._oriented(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._oriented(value)))
