"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes, shapes
from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import ProbsOrLogits
from rushlight.distributions.utils import _named_after, _unnamed

__all__ = ["Categorical"]


class Categorical(ProbsOrLogits):
    """A position along the last dim of ``probs`` or ``logits``, which are normalised here."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _is_binary = False

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        weights = self._choose(probs, logits)
        if not weights.ndim:
            raise ValueError("Categorical: probs or logits needs at least one dim")
        if self._is_logits:
            self._keep(weights - weights.logsumexp(-1, keepdim=True))
        else:
            self._keep(weights / weights.sum(-1, keepdim=True))
        self._num_events = weights.shape[-1]
        super().__init__(weights.shape[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return _named_after(self._param, self._param.new_full(self.batch_shape, math.nan), 1)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return _named_after(self._param, self._param.new_full(self.batch_shape, math.nan), 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = _unnamed(self.probs).reshape(-1, self._num_events)
        chosen = rows.multinomial(math.prod(sample_shape), replacement=True)
        return _named_after(self._param, chosen.T.reshape(self._extended_shape(sample_shape)), 1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        shape = shapes.broadcast(value.shape, self.batch_shape)
        positions = value.long().expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, -1).gather(-1, positions).squeeze(-1)

    def entropy(self) -> Tensor:
        finite = self.logits.clamp(min=dtypes.finfo(self.logits.dtype).min)
        return -(finite * self.probs).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = factories.arange(self._num_events, device=self._param.device)
        return self._enumerated(values, expand, self._param)
