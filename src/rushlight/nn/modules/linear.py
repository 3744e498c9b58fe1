"""Fully connected layers."""

from __future__ import annotations

import math
from typing import Any

from rushlight._ops.contractions import bilinear
from rushlight._ops.factories import empty
from rushlight._ops.products import linear
from rushlight._tensor.tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules._feature_names import NamedFeatures
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Bilinear", "Identity", "Linear"]


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Linear(NamedFeatures):
    """Computes ``input @ weight.T + bias``.

    The input's last dim must match ``in_name``, and the output's is called ``out_name``.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        in_name: str | None = None,
        out_name: str | None = None,
    ) -> None:
        super().__init__()
        self._set_feature_names(in_name=in_name, out_name=out_name)
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter(empty(out_features, in_features, device=device, dtype=dtype))
        offsets = Parameter(self.weight.new_empty(out_features)) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weight and bias uniformly within ``1 / sqrt(in_features)`` of zero."""
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            fan_in = self.weight.shape[1]
            bound = 1 / math.sqrt(fan_in) if fan_in else 0
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        if self.in_name or self.out_name:
            self._check_features(input)
            return self._name_features(linear(input, self.weight, self.bias))
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = self._format_settings("in_features", "out_features")
        return ", ".join([sizes, f"bias={self.bias is not None}", *self._shown_names()])


class NonDynamicallyQuantizableLinear(Linear):
    """The class that PyTorch gives the output projection of attention, which pickles name."""


class Bilinear(Module):
    """Computes ``input1 @ weight[k] @ input2 + bias[k]`` for each output ``k``."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if in1_features <= 0:
            raise ValueError(f"Bilinear: in1_features must be positive, not {in1_features}")
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        shape = (out_features, in1_features, in2_features)
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        offsets = Parameter(self.weight.new_empty(out_features)) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw weight and bias uniformly within ``1 / sqrt(in1_features)`` of zero."""
        bound = 1 / math.sqrt(self.weight.shape[1])
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = self._format_settings("in1_features", "in2_features", "out_features")
        return f"{sizes}, bias={self.bias is not None}"
