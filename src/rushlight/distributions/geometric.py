"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import Parameter, ProbsOrLogits
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.utils import broadcast_all
from rushlight.nn import functional as F

__all__ = ["Geometric"]


class Geometric(ProbsOrLogits):
    """The number of failures before the first success."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._keep(*broadcast_all(self._choose(probs, logits)))
        super().__init__(self._param.shape, validate_args=validate_args)
        if self._validate_args and probs is not None:
            self._require(constraints.positive, self.probs, "parameter probs")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return factories.zeros_like(self._param)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.probs.new_empty(self._extended_shape(sample_shape))
        noise.uniform_(dtypes.finfo(noise.dtype).tiny, 1)
        return (noise.log() / (-self.probs.detach()).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        # No failure at all has a finite log-probability even where success is certain.
        chance = self.probs.where((self.probs != 1) | (value != 0), 0)
        return value * (-chance).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        trial = F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
        return trial / self.probs
