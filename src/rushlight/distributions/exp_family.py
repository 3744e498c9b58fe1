"""Distributions whose log-density is linear in their natural parameters."""

from __future__ import annotations

from typing import Any

from rushlight import autograd
from rushlight._tensor.tensor import Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Has the density ``exp(dot(statistics(x), natural) - log_normalizer(natural) + carrier(x))``.

    A subclass that defines the three private members gets its entropy and its KL divergence.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._missing("_natural_params")

    def _log_normalizer(self, *natural_params: Any) -> Tensor:
        raise self._missing("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._missing("_mean_carrier_measure")

    def entropy(self) -> Tensor:
        return self._cross_entropy_without_carrier(self)[0] - self._mean_carrier_measure

    def _cross_entropy_without_carrier(self, *others: ExponentialFamily) -> list[Tensor]:
        """Return the mean here of each other's negative log-density, less the carrier's part."""
        with autograd.enable_grad():
            natural = [
                each.clone() if each.requires_grad else each.detach().requires_grad_()
                for each in self._natural_params
            ]
            # The gradient of the normalizer is the mean of the statistics.
            keep = any(each.requires_grad for each in self._natural_params)
            means = autograd.grad(self._log_normalizer(*natural).sum(), natural, create_graph=keep)
        found = []
        for other in others:
            theirs = other._natural_params
            total = other._log_normalizer(*theirs)
            for parameter, mean in zip(theirs, means):
                total = total - _sum_rightmost(parameter * mean, mean.ndim - len(self.batch_shape))
            found.append(total)
        return found
