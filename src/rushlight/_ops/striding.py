"""Ops that set a layout outright. Kernels trust layouts, so each is held inside its storage."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import formats, shapes
from rushlight._core.layout import Layout, strided
from rushlight._core.shapes import integers, wrap_dim
from rushlight._names import rules, shape_rules
from rushlight._ops import name_guard, views
from rushlight._ops.table import METHOD, UNWATCHED, functions, method, op
from rushlight._tensor import naming, strided_grads, tape, writes
from rushlight._tensor.tape import view_of
from rushlight._tensor.tensor import Tensor, requires_grad


@op(
    grads={
        "input": lambda grad, input_layout, layout: strided_grads.of_base(
            grad, layout, input_layout
        )
    },
    history="AsStrided",
)
def _restrided(input: Tensor, layout: Layout) -> Tensor:
    return view_of(input, layout)


@op(names=rules.nameless)
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Return any view of the storage, given by sizes, strides and an offset."""
    return _restrided(input, layout_within(input, size, stride, storage_offset))


def layout_within(input: Tensor, size: Any, stride: Any, offset: int | None) -> Layout:
    """Return a layout that a user gave, once it is known to stay inside the storage."""
    shape, strides = integers(size), integers(stride)
    offset = input._layout.offset if offset is None else operator.index(offset)
    if len(shape) != len(strides) or min((offset, *strides)) < 0:
        raise RuntimeError(
            f"as_strided: sizes {list(shape)} need as many strides, and neither strides {strides} "
            f"nor offset {offset} may be negative"
        )
    layout = strided(input.device, input.dtype, shape, strides, offset)
    available = input._storage.value.layout.nbytes
    if layout.numel and (offset + layout.span) * layout.dtype.itemsize > available:
        raise RuntimeError(
            f"as_strided: {layout} is out of bounds for {available} bytes of storage"
        )
    return layout


@op(forms=METHOD, names=shape_rules.added_last)
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Return windows of ``size`` along a dim, ``step`` apart, as a new last dim."""
    dim = wrap_dim(dimension, input.ndim)
    shape, strides = list(input.shape or (1,)), list(input.stride() or (1,))
    if not 0 <= size <= shape[dim] or step <= 0:
        raise RuntimeError(f"unfold: size {size} and step {step} do not suit length {shape[dim]}")
    shape, strides = [*shape, size], [*strides, strides[dim]]
    shape[dim], strides[dim] = (shape[dim] - size) // step + 1, strides[dim] * step
    first = 0 if input.ndim else 1
    return as_strided(input, shape[first:], strides[first:])


@op(forms=METHOD, trap=UNWATCHED, names=rules.keep)
def resize_(
    input: Tensor, *size: Any, memory_format: formats.memory_format | None = None
) -> Tensor:
    """Make this tensor contiguous in a new shape, growing its storage if that is too small."""
    old, storage = input._layout, input._storage
    shape = integers(size)
    if shape == old.shape and memory_format is None:
        return input
    if input._names and shape != old.shape:
        raise name_guard.explained("resize_", name_guard.RESIZED, [input])
    if requires_grad(input):
        raise RuntimeError("resize_: a tensor that requires grad cannot be resized")
    layout = old.restride(shape, shapes.contiguous_strides(shape))
    if memory_format is not None:
        layout = layout.restride(shape, formats.strides_for(memory_format, layout))
    available = storage.value.layout.nbytes // old.dtype.itemsize
    if layout.numel and old.offset + layout.numel > available:
        if storage.is_shared():
            raise RuntimeError("resize_: this storage is shared with an array, and cannot grow")
        grown = input.new_empty(old.offset + layout.numel)
        grown[:available] = input.as_strided((available,), (1,), 0)
        storage.value = grown._storage.value
    input._layout = layout
    return input


@op(trap=UNWATCHED, names=shape_rules.same_names)
def resize_as_(
    input: Tensor, the_template: Tensor, *, memory_format: formats.memory_format | None = None
) -> Tensor:
    """Like ``resize_``, to the shape of another tensor."""
    if memory_format is not formats.preserve_format:
        return resize_(input, the_template.shape, memory_format=memory_format)
    resize_(input, the_template.shape, memory_format=formats.contiguous_format)
    strides = formats.strides_for(memory_format, the_template._layout)
    input._layout = input._layout.restride(input.shape, strides)
    return input


@op(forms=METHOD, names=shape_rules.reshape)
def resize(input: Tensor, *sizes: Any) -> Tensor:
    """An old name for ``reshape``."""
    return views.reshape(input, *sizes)


@op(forms=METHOD, names=shape_rules.reshape_as)
def resize_as(input: Tensor, tensor: Tensor) -> Tensor:
    """An old name for ``reshape_as``."""
    return views.reshape_as(input, tensor)


@method
def dim_order(self: Tensor) -> tuple[int, ...]:
    """Return the dims in the order in which they lie in memory, outermost first."""
    return shapes.memory_order(self.shape, [self.stride()])


def _in_place_view(function: Any) -> Any:
    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if tape.mode.enabled and self._tracked and self._grad_fn is None:
            raise RuntimeError("a leaf Variable that requires grad cannot change shape in-place")
        result = function(self, *args, **kwargs)
        self._layout = result._layout
        writes.bump_version(self)
        if requires_grad(self) and result._grad_fn is not None:
            tape.attach(self, result._grad_fn)
        return naming.set_names(self, result._names)

    in_place.__name__ = in_place.__qualname__ = function.__name__ + "_"
    in_place.__doc__ = f"Apply ``{function.__name__}`` to this tensor's own layout."
    return method(in_place)


for _function in (views.squeeze, views.unsqueeze, views.transpose, views.t, views.swapaxes):
    _in_place_view(_function)
Tensor.swapdims_ = vars(Tensor)["transpose_"]  # type: ignore[attr-defined]
functions["as_strided_"] = _in_place_view(as_strided)
