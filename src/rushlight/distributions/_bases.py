"""Bases for the ways in which several distributions take their parameters."""

from __future__ import annotations

from typing import Any

from rushlight._core.shapes import Size
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, utils
from rushlight.distributions.distribution import Distribution

Parameter = Tensor | float


class LocationScale(Distribution):
    """A shifted and stretched copy of a standard distribution that is symmetric about zero."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _batched: tuple[str, ...] = ("loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = utils.broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardized(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return (value - self.loc) / self.scale


class ProbsOrLogits(Distribution):
    """Is given one of ``probs`` and ``logits``, and derives the other on first use."""

    _batched: tuple[str, ...] = ("probs", "logits", "_param")
    _is_binary = True

    def _choose(self, probs: Any, logits: Any) -> Any:
        if (probs is None) == (logits is None):
            raise ValueError(f"{type(self).__name__}: pass either probs or logits, and not both")
        self._is_logits = probs is None
        return logits if probs is None else probs

    def _keep(self, parameter: Tensor) -> None:
        self._param = vars(self)["logits" if self._is_logits else "probs"] = parameter

    @utils.lazy_property
    def probs(self) -> Tensor:
        return utils.logits_to_probs(self.logits, self._is_binary)

    @utils.lazy_property
    def logits(self) -> Tensor:
        return utils.probs_to_logits(self.probs, self._is_binary)

    @property
    def param_shape(self) -> Size:
        return self._param.shape


def forwarded(inner: str, name: str) -> Any:
    """Return a property that reads ``name`` from the distribution in the attribute ``inner``."""
    return property(lambda self: getattr(getattr(self, inner), name))
