"""Layers that extend the last dims. Amounts are ``(before, after)`` pairs, last dim first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rushlight._ops.padding import pad
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _dims: int
    _mode: str

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = (
            tuple(padding) if isinstance(padding, Iterable) else (padding,) * 2 * self._dims
        )

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class _CircularPadNd(_PadNd):
    _mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim - self._dims not in (1, 2):
            wanted = f"{self._dims + 1}D or {self._dims + 2}D"
            raise ValueError(f"{self._get_name()}: expected {wanted} input, got {input.ndim}D")
        return super().forward(input)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return self._format_settings("padding", "value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class ConstantPad1d(_ConstantPadNd):
    """Extends the last dim with ``value``."""

    _dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Extends the last two dims with ``value``."""

    _dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Extends the last three dims with ``value``."""

    _dims = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Extends the last dim with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Extends the last two dims with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Extends the last three dims with zeros."""


class ReflectionPad1d(_ReflectionPadNd):
    """Extends the last dim by mirroring about the edge."""

    _dims = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Extends the last two dims by mirroring about the edge."""

    _dims = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Extends the last three dims by mirroring about the edge."""

    _dims = 3


class ReplicationPad1d(_ReplicationPadNd):
    """Extends the last dim by repeating the edge."""

    _dims = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Extends the last two dims by repeating the edge."""

    _dims = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Extends the last three dims by repeating the edge."""

    _dims = 3


class CircularPad1d(_CircularPadNd):
    """Extends the last dim by wrapping round."""

    _dims = 1


class CircularPad2d(_CircularPadNd):
    """Extends the last two dims by wrapping round."""

    _dims = 2


class CircularPad3d(_CircularPadNd):
    """Extends the last three dims by wrapping round."""

    _dims = 3
