"""Ops that copy: cloning, converting, filling, joining and repeating."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import devices, dtypes, formats, prims
from rushlight._core.formats import contiguous_format, preserve_format
from rushlight._core.layout import Layout, packed
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, integers, wrap_dim
from rushlight._names import rules, shape_rules
from rushlight._ops import elementwise
from rushlight._ops.table import FUNCTION, METHOD, OVERWRITES, WIDEST, method, op
from rushlight._runtime import barrier, observers, recording
from rushlight._tensor import host, naming, tape, writes
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.storage import MAPPED
from rushlight._tensor.tensor import Number, Tensor, on_value


def _copy_rule(input: Layout, *, dtype: dtypes.dtype, order: formats.memory_format) -> Signature:
    stored = input.permute(formats.dim_order(order, input))
    seen_as = (input.shape, formats.strides_for(order, input))
    return Signature(stored.shape, dtype, [dtype], [stored], {}, seen_as)


@formula(_copy_rule, widens=False)
def _to_copy(input: Array) -> Array:
    return input


@op(grads={"input": lambda grad: grad}, history="ToCopy")
def _copy(input: Tensor, dtype: dtypes.dtype, order: formats.memory_format) -> Tensor:
    layout, storage = input._layout, input._storage
    if storage.sharing and not storage.is_shared() and storage.sharing == MAPPED:
        copy = _to_copy(input, dtype=dtype, order=order)
        barrier.realize(copy._storage.value, observers.SHARED)
        return copy
    keeps_order = order is preserve_format or (order is contiguous_format and layout.contiguous)
    whole = layout.nbytes == storage.value.layout.nbytes and layout.numel and layout.dense
    if (
        keeps_order
        and whole
        and dtype is layout.dtype is storage.value.layout.dtype
        and not storage.is_shared()
    ):
        return on_value(storage.value, layout)  # Values are immutable: a write makes the copy.
    return _to_copy(input, dtype=dtype, order=order)


@op(names=rules.keep)
def clone(input: Tensor, *, memory_format: formats.memory_format | None = None) -> Tensor:
    """Return a copy."""
    return _copy(input, input._layout.dtype, memory_format or preserve_format)


@method
def is_contiguous(self: Tensor, memory_format: formats.memory_format = contiguous_format) -> bool:
    """Return whether the elements lie in memory in the given order, with no gaps."""
    layout = self._layout
    if memory_format in (contiguous_format, preserve_format):
        return layout.contiguous
    rank = 4 if memory_format is formats.channels_last else 5
    return (
        layout.rank == rank and layout.permute(formats.dim_order(memory_format, layout)).contiguous
    )


@op(forms=METHOD, names=rules.keep)
def contiguous(
    input: Tensor, *, memory_format: formats.memory_format = contiguous_format
) -> Tensor:
    """Return this tensor if it is contiguous, and else a copy that is."""
    return (
        input if is_contiguous(input, memory_format) else clone(input, memory_format=memory_format)
    )


@op(forms=METHOD, elementwise=True, names=rules.keep)
def to(
    input: Tensor,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: formats.memory_format | None = None,
) -> Tensor:
    """Convert to a dtype, a device, or those of another tensor; copy only if something changes."""
    flags = [target for target in targets if isinstance(target, bool)]  # non_blocking, copy
    for target in targets[: len(targets) - len(flags)]:
        if isinstance(target, Tensor):
            device, dtype = target.device, target.dtype
        elif isinstance(target, (dtypes.dtype, type)):
            dtype = target
        elif target is not None:
            device = target
    layout, order = input._layout, memory_format or preserve_format
    dtype = dtypes.parse(dtype, layout.dtype)
    if (device := devices.parse(device, layout.device)) is not layout.device:
        return _moved(input, device, dtype, order, bool(non_blocking or any(flags[:1])))
    in_order = order is preserve_format or is_contiguous(input, order)
    if dtype is layout.dtype and in_order and not (copy or any(flags[1:])):
        return input
    return _copy(input, dtype, order)


@op(grads={"input": lambda grad, input_layout: grad.to(input_layout.device)}, history="ToCopy")
def _moved(
    input: Tensor,
    device: devices.device,
    dtype: dtypes.dtype,
    order: formats.memory_format,
    non_blocking: bool,
) -> Tensor:
    if input.is_meta:
        raise NotImplementedError("a tensor on the meta device has no data to copy")
    if device is not devices.META:
        return to(host.moved(input, device, non_blocking), dtype, memory_format=order)
    whole = packed(devices.META, dtype, input.shape)
    layout = whole.restride(whole.shape, formats.strides_for(order, input._layout))
    return on_value(recording.hollow(whole), layout)


def _add_conversion(name: str, target: dtypes.dtype | str) -> None:
    def convert(self: Tensor, memory_format: formats.memory_format | None = None) -> Tensor:
        return to(self, target, memory_format=memory_format)

    convert.__name__, convert.__doc__ = name, f"Return ``self.to({target!r})``."
    method(convert)


# By the name of the method that converts to it.
SHORT_NAMES = {
    "bool": dtypes.bool_,
    "byte": dtypes.uint8,
    "char": dtypes.int8,
    "short": dtypes.int16,
    "int": dtypes.int32,
    "long": dtypes.int64,
    "half": dtypes.float16,
    "bfloat16": dtypes.bfloat16,
    "float": dtypes.float32,
    "double": dtypes.float64,
    "cfloat": dtypes.complex64,
    "cdouble": dtypes.complex128,
}
for _name, _dtype in SHORT_NAMES.items():
    _add_conversion(_name, _dtype)
_add_conversion("cpu", "cpu")


@method
def cuda(
    self: Tensor,
    device: Any = None,
    non_blocking: bool = False,
    memory_format: formats.memory_format | None = None,
) -> Tensor:
    """Return this tensor on a GPU: by default, the current one."""
    named = devices.device("cuda" if device is None else device)
    if not named._is_gpu:
        raise RuntimeError(f"cuda: expected a CUDA device, not '{named}'")
    return to(self, named, non_blocking=non_blocking, memory_format=memory_format)


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """Convert to the dtype and device of ``other``."""
    return to(self, other)


@op(forms=METHOD, trap=OVERWRITES, elementwise=True)
def copy_(input: Tensor, src: Tensor | Number, non_blocking: bool = False) -> Tensor:
    """Overwrite this tensor with ``src``, broadcast and converted."""
    writes.check_no_overlap(input, src)
    writes.assign(input, src)
    return input


@op(trap=OVERWRITES, names=rules.keep)
def fill_(input: Tensor, value: Tensor | Number) -> Tensor:
    """Set every element to ``value``."""
    if not isinstance(value, Tensor):
        elementwise.check_fits("fill_", elementwise.as_number("fill_", value), input.dtype)
    elif value.ndim:
        raise RuntimeError(f"fill_: value must be 0-d, but has {value.ndim} dims")
    elif input._layout.repeats:
        value = value.item()
    writes.assign(input, value)
    return input


@op(forms=FUNCTION, names=rules.keep)
def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """Return a copy with every element set to ``value``."""
    return fill_(clone(input), value)


@op(trap=OVERWRITES, names=rules.keep)
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    writes.assign(input, 0)
    return input


def _cat_rule(*parts: Layout, dim: int, dtype: dtypes.dtype) -> Signature:
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    casts = [dtype] * len(parts)
    if not all(map(_is_channels_last, parts)):
        return Signature(tuple(shape), dtype, casts, options={"dim": dim})
    whole = packed(devices.META, dtype, shape)
    order = formats.dim_order(formats.channels_last, whole)
    seen_as = (whole.shape, formats.strides_for(formats.channels_last, whole))
    stored = [part.permute(order) for part in parts]
    options = {"dim": order.index(dim)}
    return Signature(whole.permute(order).shape, dtype, casts, stored, options, seen_as)


def _is_channels_last(layout: Layout) -> bool:
    if layout.rank != 4 or layout.contiguous:
        return False
    return layout.strides == formats.strides_for(formats.channels_last, layout)


@formula(_cat_rule, widens=False)
def _cat(*parts: Array, dim: int) -> Array:
    return prims.concatenate(dim, *parts)


def _parts_of(grad: Tensor, tensors_shape: list[Shape], dim: int) -> list[Tensor]:
    lengths = [0 if shape == (0,) else shape[dim] for shape in tensors_shape]
    starts = itertools.accumulate(lengths, initial=0)
    return [
        grad.narrow(dim, start, length) if length else grad.new_zeros(shape)
        for start, length, shape in zip(starts, lengths, tensors_shape)
    ]


@op(grads={"tensors": _parts_of}, history="Cat")
def _joined(tensors: list[Tensor], dim: int) -> Tensor:
    dtype = tensors[0]._layout.dtype
    for each in tensors:
        dtype = dtypes.promote_types(dtype, each._layout.dtype)
    shaped = [each for each in tensors if each._layout.shape != (0,)] or tensors
    return _cat(*[each for each in shaped if each._layout.numel] or shaped, dim=dim, dtype=dtype)


def _tensor_list(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, (list, tuple)) or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(f"{name}: expected a list or tuple of tensors")
    return list(tensors)


@op(forms=FUNCTION, aliases=["concat", "concatenate"], autocast=WIDEST, names=shape_rules.cat)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an existing dim. A tensor of shape (0,) joins anything."""
    parts = _tensor_list("cat", tensors)
    if not parts:
        raise ValueError("cat: expected a non-empty list of tensors")
    first, *others = [x._layout.shape for x in parts if x._layout.shape != (0,)] or [(0,)]
    if () in (first, *others):
        raise RuntimeError("cat: a zero-dimensional tensor cannot be concatenated; use stack()")
    dim = 0 if first == (0,) else wrap_dim(dim, len(first))
    for shape in others:
        if (
            len(shape) != len(first)
            or shape[:dim] + shape[dim + 1 :] != first[:dim] + first[dim + 1 :]
        ):
            raise RuntimeError(
                f"cat: sizes {list(first)} and {list(shape)} must match except in dim {dim}"
            )
    return _joined(parts, dim)


@op(forms=FUNCTION, autocast=WIDEST, names=shape_rules.stack)
def stack(tensors: Sequence[Tensor], dim: int = 0, name: str | None = None) -> Tensor:
    """Join tensors of one shape along a new dim, which may be given a name."""
    parts = _tensor_list("stack", tensors)
    found = {part._layout.shape for part in parts}
    if len(found) != 1:
        raise RuntimeError(
            f"stack: expected one or more tensors of equal size, got {sorted(found)}"
        )
    result = cat([part.unsqueeze(dim) for part in parts], dim)
    return result if name is None else naming.name_dims(result, dim, name)


@op(forms=METHOD, names=rules.keep)
def repeat(input: Tensor, *times: Any, repeats: Any = None) -> Tensor:
    """Return the tensor tiled the given number of times along each dim."""
    counts = integers(times if repeats is None else repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(
            f"repeat: {list(counts)} must give a count for each of {input.ndim} dims"
        )
    shape = (1,) * (len(counts) - input.ndim) + input._layout.shape
    spaced = input.reshape([each for size in shape for each in (1, size)])
    tiled = spaced.expand([each for pair in zip(counts, shape) for each in pair])
    copy = tiled.clone(memory_format=contiguous_format)
    return tape.standalone(copy.view(list(map(math.prod, zip(counts, shape)))))


@op(names=shape_rules.tile)
def tile(input: Tensor, *times: Any, dims: Any = None) -> Tensor:
    """Like ``repeat``, but missing leading counts are 1."""
    counts = integers(times if dims is None else dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)
