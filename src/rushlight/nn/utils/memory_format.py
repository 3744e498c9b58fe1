"""Change how the weights of a model's convolutions lie in memory."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight.nn.modules.module import Module

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]

M = TypeVar("M", bound=Module)


def _converted(module: M, dims: int, memory_format: Any) -> M:
    for each in module.modules():
        if hasattr(each, "transposed") and each.weight.ndim == dims + 2:
            each.weight.data = each.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: M, memory_format: Any) -> M:
    """Give the weight of each 2-D convolution, and nothing else, a memory format."""
    return _converted(module, 2, memory_format)


def convert_conv3d_weight_memory_format(module: M, memory_format: Any) -> M:
    """Give the weight of each 3-D convolution, and nothing else, a memory format."""
    return _converted(module, 3, memory_format)
