"""Layers that merge or split dims."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["Flatten", "Unflatten"]


class Flatten(Module):
    """Merges a run of dims; by default, all but the batch dim."""

    def __init__(self, start_dim: int | str = 1, end_dim: int | str = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return self._format_settings("start_dim", "end_dim")


class Unflatten(Module):
    """Splits one dim into several, given their sizes or ``(name, size)`` pairs."""

    def __init__(self, dim: int | str, unflattened_size: Sequence[Any] | Mapping[str, int]) -> None:
        super().__init__()
        if not isinstance(unflattened_size, (tuple, list, Mapping)):
            raise TypeError(f"unflattened_size must be a tuple of sizes, not {unflattened_size!r}")
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return self._format_settings("dim", "unflattened_size")
