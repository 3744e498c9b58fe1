"""The wrapper that older scripts put round tensors."""

from __future__ import annotations

from typing import Any

from rushlight._tensor.tensor import Tensor

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Calling this gives a detached alias of a tensor. Every tensor counts as an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable: data must be a Tensor, not {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)
