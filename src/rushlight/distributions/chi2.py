"""The chi-squared distribution."""

from __future__ import annotations

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._bases import Parameter
from rushlight.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of the squares of ``df`` standard normal samples."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return self.concentration * 2
