"""Tensors that a module registers when they are assigned to one of its attributes."""

from __future__ import annotations

from typing import Any

from rushlight._ops.factories import empty
from rushlight._ops.pickling import check_leaf, finish_deepcopy
from rushlight._tensor.tensor import Tensor, detached

__all__ = ["Buffer", "Parameter"]


def _source(kind: str, data: Tensor | None) -> Tensor:
    if data is not None and not isinstance(data, Tensor):
        raise TypeError(f"{kind}: data must be a Tensor, not {type(data).__name__}")
    return empty(0) if data is None else data


class Parameter(Tensor):
    """A leaf that a module learns. It shares memory with ``data``."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        return detached(_source("Parameter", data), cls).requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        """As in PyTorch, the copy has memory of its own and no gradient."""
        check_leaf(self)
        return finish_deepcopy(self, detached(detached(self).clone(), type(self)), memo)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{detached(self).requires_grad_(self.requires_grad)!r}"


class _Marked(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in instance.__dict__


class Buffer(Tensor, metaclass=_Marked):
    """Marks a plain tensor as state that is not learned. ``persistent`` puts it in state dicts."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = _source("Buffer", data)
        buffer = detached(source).requires_grad_(source.requires_grad)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer
