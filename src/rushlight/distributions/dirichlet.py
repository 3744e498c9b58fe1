"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._ops import factories, variates
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Probability vectors, with a density in proportion to ``prod(x ** (concentration - 1))``."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    _batched = ("concentration",)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet: concentration needs at least one dim")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        """Where every concentration is below 1 each corner is a peak, and this is the first."""
        excess = (self.concentration - 1).clamp(min=0)
        in_corner = (self.concentration < 1).all(-1, keepdim=True)
        first = factories.arange(self.event_shape[0], device=excess.device) == 0
        excess = excess + (in_corner & first)
        return excess / excess.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, keepdim=True)
        return self.concentration * (total - self.concentration) / (total.square() * (total + 1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return variates._sample_dirichlet(self.concentration.expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        powers = (self.concentration - 1).xlogy(value).sum(-1)
        return powers - self._log_normalizer(self.concentration)

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        powers = ((self.concentration - 1) * self._mean_log()).sum(-1)
        return self._log_normalizer(self.concentration) - powers

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    @property
    def _mean_carrier_measure(self) -> Tensor:
        return -self._mean_log().sum(-1)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (concentration,) = natural_params
        return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()
