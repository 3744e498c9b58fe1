"""Categorical distributions whose samples are one-hot vectors."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import forwarded
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _named_after, broadcast_all
from rushlight.nn import functional as F

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(Distribution):
    """Like ``Categorical``, with a 1 at the chosen position and zeros elsewhere."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.one_hot
    has_enumerate_support = True
    _batched = ("_categorical",)
    probs = mean = forwarded("_categorical", "probs")
    logits = forwarded("_categorical", "logits")
    param_shape = forwarded("_categorical", "param_shape")
    _param = forwarded("_categorical", "_param")

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args=False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _one_hot(self, positions: Tensor) -> Tensor:
        vectors = F.one_hot(positions, self.event_shape[0]).to(self._param.dtype)
        return _named_after(self._param, vectors)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        if value._names:  # The classes are about to go, so their names are compared first.
            broadcast_all(value, self._param)
        return self._categorical.log_prob(value.max(-1).indices)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        positions = self._categorical.enumerate_support(expand=False)
        return self._enumerated(self._one_hot(positions), expand, self._param)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its ``rsample`` passes gradients back as though the sample were ``probs``."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
