"""A convolution's gradients as functions, for custom backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._ops.windows import convolution as _convolution
from rushlight._ops.windows.geometry import named as _named
from rushlight._tensor.tensor import Tensor

__all__ = [f"conv{rank}d_{operand}" for rank in (1, 2, 3) for operand in ("input", "weight")]


def _declare(rank: int) -> list[Callable[..., Tensor]]:
    @_named(f"conv{rank}d_input")
    def by_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """Return the gradient of an input of ``input_size``, given that of the result."""
        input = grad_output.new_empty(()).expand(input_size)
        options = stride, padding, dilation, groups
        return _convolution.gradient("input", rank, input, weight, grad_output, *options)

    @_named(f"conv{rank}d_weight")
    def by_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """Return the gradient of a weight of ``weight_size``, given that of the result."""
        weight = grad_output.new_empty(()).expand(weight_size)
        options = stride, padding, dilation, groups
        return _convolution.gradient("weight", rank, input, weight, grad_output, *options)

    return [by_input, by_weight]


conv1d_input, conv1d_weight = _declare(1)
conv2d_input, conv2d_weight = _declare(2)
conv3d_input, conv3d_weight = _declare(3)
