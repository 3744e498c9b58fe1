"""Gradients between a view and its base, worked out from their layouts alone."""

from __future__ import annotations

import numpy as np

from rushlight._core.layout import Layout
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor


def empty_like(tensor: Tensor) -> Tensor:
    layout = tensor._layout
    if layout.dense:
        return tensor.new_empty_strided(layout.shape, layout.strides)
    return tensor.new_empty(layout.shape)


def of_base(grad: Tensor, view: Layout, base: Layout) -> Tensor:
    """Return the base's gradient, given the view's."""
    if not (view.numel and base.numel):  # An empty layout's offset may lie anywhere.
        return grad.new_zeros(base.shape)
    memory = _Memory(grad, view, base)
    if view.may_overlap:
        memory.add(view, grad)
    else:
        memory.at(view).copy_(grad)
    if not base.may_overlap:
        return memory.at(base)
    counts = _Memory(grad, view, base)  # Elements of the base that coincide share the gradient.
    counts.add(base, grad.new_ones(base.shape))
    return memory.at(base) / counts.at(base)


def of_write(grad: Tensor, view: Layout, base: Layout) -> tuple[Tensor, Tensor]:
    """Split the gradient of a base after a write to ``view`` between old contents and new."""
    if not view.numel:
        return grad, grad.new_zeros(view.shape)
    memory = _Memory(grad, view, base)
    memory.at(base).copy_(grad)
    written = memory.at(view).clone()
    memory.at(view).zero_()
    return memory.at(base), written


class _Memory:
    """Zeros that stand for the stretch of storage that two layouts reach."""

    def __init__(self, like: Tensor, view: Layout, base: Layout) -> None:
        if view.dtype is not base.dtype:
            raise NotImplementedError(
                "autograd cannot follow a write to a tensor that is viewed as another dtype"
            )
        self.start = min(view.offset, base.offset)
        end = max(view.offset + view.span, base.offset + base.span)
        self.flat = like.new_zeros(end - self.start)

    def at(self, layout: Layout) -> Tensor:
        return self.flat.as_strided(layout.shape, layout.strides, layout.offset - self.start)

    def add(self, layout: Layout, values: Tensor) -> None:
        positions = host.adopt(np.arange(len(self.flat)), layout.device)
        places = positions.as_strided(layout.shape, layout.strides, layout.offset - self.start)
        self.flat.index_put_((places,), values, accumulate=True)
