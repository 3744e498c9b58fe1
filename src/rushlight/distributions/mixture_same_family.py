"""Mixtures whose components differ only in their parameters."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import shapes
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """A ``Categorical`` chooses a component along the last batch dim of another distribution."""

    arg_constraints = {}
    _batched = ("_mixture_distribution", "_component_distribution")

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        mixture, components = mixture_distribution, component_distribution
        if not (isinstance(mixture, Categorical) and isinstance(components, Distribution)):
            raise ValueError("MixtureSameFamily: expected a Categorical and a Distribution")
        weights, batch = mixture.param_shape, components.batch_shape
        clash = any(a != b and 1 not in (a, b) for a, b in zip(weights[::-1], batch[::-1]))
        if clash or weights[-1:] != batch[-1:]:
            raise ValueError(
                f"MixtureSameFamily: weights of sizes {list(weights)} do not fit "
                f"components with the batch shape {list(batch)}"
            )
        whole = shapes.broadcast(weights, batch)
        self._mixture_distribution = mixture
        self._component_distribution = components if batch == whole else components.expand(whole)
        super().__init__(whole[:-1], components.event_shape, validate_args)

    @property
    def mixture_distribution(self) -> Categorical:
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    @property
    def _component_dim(self) -> int:
        return -1 - len(self.event_shape)

    def _averaged(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        weights = weights[(..., *[None] * len(self.event_shape))]
        return (weights * values).sum(self._component_dim)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self.component_distribution
        offsets = components.mean - self.mean.unsqueeze(self._component_dim)
        return self._averaged(components.variance + offsets.square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        mixture, dim = self.mixture_distribution, self._component_dim
        if mixture.batch_shape != self.batch_shape:
            mixture = mixture.expand(self.batch_shape)
        chosen = mixture.sample(sample_shape)
        candidates = self.component_distribution.sample(sample_shape)
        index = chosen[(..., *[None] * -dim)].expand(*chosen.shape, 1, *self.event_shape)
        return candidates.gather(dim, index).squeeze(dim)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        log_probs = self.component_distribution.log_prob(value.unsqueeze(self._component_dim))
        return (log_probs + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, x: Tensor) -> Tensor:
        return self._averaged(self.component_distribution.cdf(x.unsqueeze(self._component_dim)))

    def __repr__(self) -> str:
        return (
            f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
        )
