"""Layers that turn an image's windows into columns, and back."""

from __future__ import annotations

from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module

__all__ = ["Fold", "Unfold"]

_WINDOW = ("kernel_size", "dilation", "padding", "stride")


class Unfold(Module):
    """Lays each window of an image out as a column."""

    def __init__(
        self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return self._format_settings(*_WINDOW)


class Fold(Module):
    """Adds columns up into an image, each at its window."""

    def __init__(
        self,
        output_size: Any,
        kernel_size: Any,
        dilation: Any = 1,
        padding: Any = 0,
        stride: Any = 1,
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation = output_size, kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, *(getattr(self, name) for name in _WINDOW))

    def extra_repr(self) -> str:
        return self._format_settings("output_size", *_WINDOW)
