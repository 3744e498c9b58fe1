"""Activation functions as modules, and attention, which PyTorch also keeps here."""

from __future__ import annotations

from typing import Any

from rushlight._ops import activations
from rushlight._ops.factories import empty
from rushlight._tensor.tensor import Tensor
from rushlight.nn import functional, init
from rushlight.nn.modules._attention import MultiheadAttention
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "MultiheadAttention",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmax2d",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
    "Threshold",
]


class _InPlace(Module):
    """An activation that can overwrite its input."""

    _shown: tuple[str, ...] = ()

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return self._format_settings(*self._shown, *(["inplace"] if self.inplace else []))


class ReLU(_InPlace):
    """Replaces negative elements by zero."""

    def forward(self, input: Tensor) -> Tensor:
        return input.relu_() if self.inplace else activations.relu(input)


class SiLU(_InPlace):
    """Computes ``input * sigmoid(input)``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.silu(input, self.inplace)


class Mish(_InPlace):
    """Computes ``input * tanh(softplus(input))``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.mish(input, self.inplace)


class SELU(_InPlace):
    """The scaled ELU that keeps mean 0 and variance 1."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.selu(input, self.inplace)


class Hardsigmoid(_InPlace):
    """A ramp from 0 at -3 to 1 at 3."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.hardsigmoid(input, self.inplace)

    def extra_repr(self) -> str:
        return ""


class Hardswish(_InPlace):
    """Computes ``input * hardsigmoid(input)``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.hardswish(input, self.inplace)

    def extra_repr(self) -> str:
        return ""


class LeakyReLU(_InPlace):
    """Scales negative elements by ``negative_slope``."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return activations.leaky_relu(input, self.negative_slope, self.inplace)


class RReLU(_InPlace):
    """Scales negative elements by random slopes in a range, or by its middle if not training."""

    _shown = ("lower", "upper")

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.lower, self.upper = lower, upper

    def forward(self, input: Tensor) -> Tensor:
        return functional.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class Threshold(_InPlace):
    """Replaces by ``value`` the elements that are not above ``threshold``."""

    _shown = ("threshold", "value")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold, self.value = threshold, value

    def forward(self, input: Tensor) -> Tensor:
        return activations.threshold(input, self.threshold, self.value, self.inplace)


class _Exponential(_InPlace):
    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha


class ELU(_Exponential):
    """Replaces negative elements by ``alpha * expm1(input)``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.elu(input, self.alpha, self.inplace)


class CELU(_Exponential):
    """Replaces negative elements by ``alpha * expm1(input / alpha)``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.celu(input, self.alpha, self.inplace)


class Hardtanh(_InPlace):
    """Limits each element to a range. ``min_value`` and ``max_value`` are its ends' old names."""

    _shown: tuple[str, ...] = ("min_val", "max_val")

    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        super().__init__(inplace)
        min_val = min_val if min_value is None else min_value
        max_val = max_val if max_value is None else max_value
        if max_val <= min_val:
            raise AssertionError(f"max_val {max_val} must be greater than min_val {min_val}")
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor) -> Tensor:
        return activations.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """Limits each element to the range from 0 to 6."""

    _shown = ()

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class GELU(Module):
    """Scales each element by the normal distribution function at it, or by its ``"tanh"`` fit."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return activations.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Softplus(Module):
    """Computes ``log(1 + exp(beta * input)) / beta``."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return activations.softplus(input, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return self._format_settings("beta", "threshold")


class PReLU(Module):
    """Scales negative elements by one learned slope, or by one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return activations.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return self._format_settings("num_parameters")


class Sigmoid(Module):
    """Computes ``1 / (1 + exp(-input))``."""

    def forward(self, input: Tensor) -> Tensor:
        return input.sigmoid()


class LogSigmoid(Module):
    """Computes ``log(sigmoid(input))`` without overflow."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.logsigmoid(input)


class Tanh(Module):
    """Computes the hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return input.tanh()


class Softsign(Module):
    """Computes ``input / (1 + abs(input))``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.softsign(input)


class Tanhshrink(Module):
    """Computes ``input - tanh(input)``."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.tanhshrink(input)


class _Shrink(Module):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def extra_repr(self) -> str:
        return str(self.lambd)


class Hardshrink(_Shrink):
    """Replaces by zero the elements that are within ``lambd`` of it."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """Moves each element towards zero by ``lambd``, but not past it."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.softshrink(input, self.lambd)


class _AlongDim(Module):
    def __init__(self, dim: Any = None) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return self._format_settings("dim")


class Softmax(_AlongDim):
    """Scales ``exp(input)`` to sum to one along ``dim``."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim, 5)


class Softmin(_AlongDim):
    """Scales ``exp(-input)`` to sum to one along ``dim``."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmin(input, self.dim, 5)


class Softmax2d(Module):
    """Computes the softmax over the channels of each pixel."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d: the input must have 3 or 4 dims, not {input.ndim}")
        return input.softmax(-3)


class LogSoftmax(_AlongDim):
    """Computes the logarithm of the softmax along ``dim``."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.log_softmax(input, self.dim, 5)


class GLU(_AlongDim):
    """Multiplies the first half along ``dim`` by the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim)

    def forward(self, input: Tensor) -> Tensor:
        return activations.glu(input, self.dim)
