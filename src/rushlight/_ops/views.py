"""Ops that share their input's storage. They record nothing: only the layout changes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._core.layout import Layout, strided
from rushlight._core.memo import memoized
from rushlight._core.shapes import Shape, integers, wrap_dim, wrap_dims
from rushlight._ops.copies import cat
from rushlight._ops.table import METHOD, attribute, method, op
from rushlight._tensor import strided_grads, tape
from rushlight._tensor.tape import view_of
from rushlight._tensor.tensor import Tensor, detached, requires_grad


@op(grads={"input": lambda grad, input_shape: grad.reshape(input_shape)})
def _reshaped(input: Tensor, layout: Layout) -> Tensor:
    """Any view that keeps the elements in their row-major order."""
    return view_of(input, layout)


@op(grads={"input": lambda grad, order: grad.permute(shapes.inverse(order))})
def _permuted(input: Tensor, order: Shape) -> Tensor:
    return view_of(input, _permute_layout(input._layout, order))


_permute_layout = memoized(Layout.permute)
_wrap_dims = memoized(wrap_dims)


@memoized
def _view_layout(layout: Layout, shape: Shape) -> Layout | None:
    shape = shapes.infer_size(shape, layout.numel)
    strides = shapes.view_strides(layout.shape, layout.strides, shape)
    return None if strides is None else layout.restride(shape, strides)


@op(forms=METHOD)
def view(input: Tensor, *shape: Any, size: Any = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """Return the same memory in another shape, or as another dtype."""
    if shape and isinstance(shape[0], dtypes.dtype):
        dtype = shape[0]
    if dtype is not None:
        return _reinterpreted(input, dtype)
    sizes = integers(shape if size is None else size)
    if layout := _view_layout(input._layout, sizes):
        return _reshaped(input, layout)
    raise RuntimeError(
        f"view: view size is not compatible: {list(sizes)} cannot be laid over sizes "
        f"{list(input.shape)} with strides {input.stride()}. Use reshape(), which can copy."
    )


def _reinterpreted(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    old = input._layout
    shape, strides, offset = old.shape, old.strides, old.offset
    before, after = old.dtype.itemsize, dtype.itemsize
    if before != after:
        counts = [*shape[-1:], *strides[:-1], offset]
        if strides[-1:] != (1,) or any(count * before % after for count in counts):
            raise RuntimeError(f"view: {old} cannot be seen as {dtype}, whose size differs")
        length, *outer, offset = (count * before // after for count in counts)
        shape, strides = (*shape[:-1], length), (*outer, 1)
    result = detached(input)
    result._layout = strided(old.device, dtype, shape, strides, offset)
    return result


@op()
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """Return the elements in another shape: as a view if the strides allow, else as a copy."""
    sizes = integers(sizes if shape is None else shape)
    if layout := _view_layout(input._layout, sizes):
        return _reshaped(input, layout)
    copy = input.contiguous()
    result = view(copy, sizes)
    result._base, result._restriction = None, ""
    return result


@op(forms=METHOD)
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """Return a view in the shape of ``other``."""
    return view(input, other.shape)


@op(forms=METHOD)
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """Return the elements in the shape of ``other``."""
    return reshape(input, other.shape)


@op()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dims from ``start_dim`` to ``end_dim`` into one."""
    shape = input._layout.shape
    start, end = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if start == end and shape:
        return input
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@op()
def ravel(input: Tensor) -> Tensor:
    """Return the elements as one contiguous dim."""
    return view(input.contiguous(), -1)


@op()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dim into several."""
    return _reshaped(input, _unflatten_layout(input._layout, operator.index(dim), integers(sizes)))


@memoized
def _unflatten_layout(layout: Layout, dim: int, sizes: Shape) -> Layout:
    dim, shape = wrap_dim(dim, layout.rank), layout.shape
    if not sizes or not shape:
        raise RuntimeError("unflatten: the tensor and sizes must each have at least one dim")
    parts = shapes.infer_size(sizes, shape[dim])
    found = _view_layout(layout, (*shape[:dim], *parts, *shape[dim + 1 :]))
    assert found is not None  # Splitting a dim never needs a copy.
    return found


@op()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dim of size 1."""
    return _reshaped(input, _unsqueeze_layout(input._layout, operator.index(dim)))


@memoized
def _unsqueeze_layout(layout: Layout, dim: int) -> Layout:
    shape, strides = list(layout.shape), list(layout.strides)
    dim = wrap_dim(dim, layout.rank + 1)
    strides.insert(dim, shape[dim] * strides[dim] if dim < layout.rank else 1)
    shape.insert(dim, 1)
    return layout.restride(shape, strides)


@op()
def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """Remove dims of size 1: all of them, or those among the given ones."""
    chosen = integers(dims) if dims else None if dim is None else integers(dim)
    return _reshaped(input, _squeeze_layout(input._layout, chosen))


@memoized
def _squeeze_layout(layout: Layout, dims: Shape | None) -> Layout:
    chosen = range(layout.rank) if dims is None else wrap_dims(dims, layout.rank)
    kept = [dim for dim, size in enumerate(layout.shape) if size != 1 or dim not in chosen]
    return layout.permute(kept)


@op()
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Reorder the dims."""
    order = integers(order if dims is None else dims)
    if len(order) != input._layout.rank:
        raise RuntimeError(f"permute: {len(order)} dims given for a tensor of {input.ndim}")
    return _permuted(input, _wrap_dims(order, len(order)))


@op(aliases=["swapaxes", "swapdims"])
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dims."""
    return _permuted(input, _swap(input._layout.rank, operator.index(dim0), operator.index(dim1)))


@memoized
def _swap(rank: int, first: int, second: int) -> Shape:
    first, second = wrap_dim(first, rank), wrap_dim(second, rank)
    return tuple({first: second, second: first}.get(dim, dim) for dim in range(rank))


@op()
def t(input: Tensor) -> Tensor:
    """Transpose a matrix; vectors and scalars stay as they are."""
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dims, got {input.ndim}")
    return transpose(input, 0, -1)


@attribute
def T(self: Tensor) -> Tensor:
    """This tensor with its dims in reverse order."""
    return _permuted(self, tuple(reversed(range(self.ndim))))


@attribute
def mT(self: Tensor) -> Tensor:
    """This tensor with its last two dims swapped."""
    if self.ndim == 1:
        raise RuntimeError("mT needs a matrix or a batch of matrices, not a vector")
    return transpose(self, -2 if self.ndim else 0, -1)


@op(aliases=["moveaxis"])
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """Move dims to new positions; the others keep their order."""
    sources, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(sources) != len(places):
        raise RuntimeError("movedim: source and destination must name as many dims as each other")
    order = [dim for dim in range(input.ndim) if dim not in sources]
    for place, dim in sorted(zip(places, sources)):
        order.insert(place, dim)
    return _permuted(input, tuple(order[: input.ndim]))


@op(grads={"input": lambda grad: grad})
def _expanded(input: Tensor, sizes: Shape) -> Tensor:
    return view_of(input, _expand_layout(input._layout, sizes))


@memoized
def _expand_layout(layout: Layout, sizes: Shape) -> Layout:
    current = (-1,) * (len(sizes) - layout.rank) + layout.shape
    return layout.expand(tuple(old if new == -1 else new for old, new in zip(current, sizes)))


@op(forms=METHOD)
def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Repeat dims of size 1 without copying; -1 keeps a dim's size."""
    return _expanded(input, integers(sizes if size is None else size))


@op(forms=METHOD)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """Expand to the shape of ``other``."""
    return _expanded(input, other._layout.shape)


@op()
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Expand to ``size``."""
    return _expanded(input, integers(size))


def _placed(grad: Tensor, shape: Shape, cut: Any) -> Tensor:
    """Return zeros of ``shape`` with ``grad`` in the part that ``cut`` selects."""
    result = grad.new_zeros(shape)
    cut(result).copy_(grad)
    return result


# What indexing does to each dim: an int selects, (start, stop, step) slices, None inserts a dim,
# and Ellipsis stands for all dims that are not mentioned.
BasicIndex = tuple[Any, ...]


@op(
    grads={
        "input": lambda grad, input_shape, key: _placed(grad, input_shape, lambda x: _index(x, key))
    }
)
def _index(input: Tensor, key: BasicIndex) -> Tensor:
    return view_of(input, _index_layout(input._layout, key))


basic_index = _index


@memoized
def _index_layout(layout: Layout, key: BasicIndex) -> Layout:
    unmentioned = layout.rank - sum(item is not None and item is not ... for item in key)
    if unmentioned < 0:
        raise IndexError(f"too many indices for a tensor of {layout.rank} dims")
    shape, strides = list(layout.shape), list(layout.strides)
    dim = shift = 0
    for item in key:
        if item is ...:
            dim, unmentioned = dim + unmentioned, 0
        elif item is None:
            strides.insert(dim, shape[dim] * strides[dim] if dim < len(shape) else 1)
            shape.insert(dim, 1)
            dim += 1
        elif isinstance(item, tuple):
            if item[2] is not None and item[2] <= 0:
                raise ValueError("a slice's step must be greater than zero; use flip() to reverse")
            taken = range(shape[dim])[slice(*item)]
            shift += taken.start * strides[dim]
            shape[dim], strides[dim] = len(taken), strides[dim] * taken.step
            dim += 1
        else:
            size = shape.pop(dim)
            if not -size <= item < size:
                raise IndexError(f"index {item} is out of bounds for a dim of size {size}")
            shift += item % size * strides.pop(dim)
    return layout.restride(shape, strides, shift)


_WHOLE = (None, None, None)


def _existing_dim(name: str, input: Tensor, dim: int, error: type[Exception] = RuntimeError) -> int:
    if not input._layout.rank:
        raise error(f"{name} cannot be applied to a 0-d tensor")
    return wrap_dim(dim, input._layout.rank)


@op()
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Return one slice along ``dim``, without that dim."""
    dim = _existing_dim("select", input, dim, IndexError)
    return _index(input, (_WHOLE,) * dim + (operator.index(index),))


@op()
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Return ``length`` slices along ``dim``, from ``start``."""
    dim = _existing_dim("narrow", input, dim)
    size, start, length = input.shape[dim], operator.index(start), operator.index(length)
    if not -size <= start <= size:
        raise IndexError(f"narrow: start {start} is out of range for a dim of size {size}")
    start += size * (start < 0)
    if not 0 <= length <= size - start:
        raise RuntimeError(f"narrow: start {start} and length {length} do not fit size {size}")
    return _index(input, (_WHOLE,) * dim + ((start, start + length, None),))


@op(grads={"input": lambda grad, dim: cat(grad, dim)})
def _split(input: Tensor, lengths: Shape, dim: int) -> tuple[Tensor, ...]:
    return tuple([view_of(input, part) for part in _split_layouts(input._layout, lengths, dim)])


@memoized
def _split_layouts(layout: Layout, lengths: Shape, dim: int) -> list[Layout]:
    if min(lengths, default=0) < 0 or sum(lengths) != layout.shape[dim]:
        raise RuntimeError(f"split: sizes {list(lengths)} must add up to {layout.shape[dim]}")
    parts, start = [], 0
    for length in lengths:
        shape = (*layout.shape[:dim], length, *layout.shape[dim + 1 :])
        parts.append(layout.restride(shape, layout.strides, start * layout.strides[dim]))
        start += length
    return parts


@op(aliases=["split_with_sizes"])
def split(input: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut along ``dim`` into parts of the given lengths, or of one length and a remainder."""
    dim = _existing_dim("split", input, dim)
    if isinstance(split_size_or_sections, (tuple, list)):
        return _split(input, integers(split_size_or_sections), dim)
    size, length = input._layout.shape[dim], operator.index(split_size_or_sections)
    if length < 0 or (size and not length):
        raise RuntimeError(f"split: a dim of size {size} cannot be cut into parts of {length}")
    whole, rest = divmod(size, length or 1)
    return _split(input, (length,) * whole + (rest,) * (rest > 0 or not whole), dim)


@op()
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut along ``dim`` into at most ``chunks`` parts of equal length, but for the last."""
    dim = _existing_dim("chunk", input, dim)
    if chunks <= 0:
        raise RuntimeError(f"chunk: chunks must be greater than 0, got {chunks}")
    size = input._layout.shape[dim]
    return split(input, -(-size // chunks) if size else (0,) * chunks, dim)


@op(grads={"input": lambda grad, dim: cat([each.unsqueeze(dim) for each in grad], dim)})
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return every slice along ``dim``, without that dim."""
    dim = _existing_dim("unbind", input, dim, IndexError)
    lead = (_WHOLE,) * dim
    return tuple([_index(input, (*lead, at)) for at in range(input._layout.shape[dim])])


@op(
    grads={
        "input": lambda grad, input_layout, layout: strided_grads.of_base(
            grad, layout, input_layout
        )
    }
)
def _restrided(input: Tensor, layout: Layout) -> Tensor:
    return view_of(input, layout)


@op()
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


@op(forms=METHOD)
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


@op(
    grads={
        "input": lambda grad, input_shape, offset, dim1, dim2: _placed(
            grad, input_shape, lambda x: diagonal(x, offset, dim1, dim2)
        )
    }
)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Return a diagonal of two dims as a new last dim; positive offsets lie above the main one."""
    layout, offset = input._layout, operator.index(offset)
    rows, columns = wrap_dims((dim1, dim2), layout.rank)
    down, right = max(-offset, 0), max(offset, 0)
    length = max(0, min(layout.shape[rows] - down, layout.shape[columns] - right))
    shift = down * layout.strides[rows] + right * layout.strides[columns] if length else 0
    rest = layout.permute([dim for dim in range(layout.rank) if dim not in (rows, columns)])
    step = layout.strides[rows] + layout.strides[columns]
    return view_of(input, rest.restride((*rest.shape, length), (*rest.strides, step), shift))


@op()
def detach(input: Tensor) -> Tensor:
    """Return an alias that autograd does not follow."""
    return detached(input)


def _in_place_view(function: Any) -> None:
    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if tape.mode.enabled and self._tracked and self._grad_fn is None:
            raise RuntimeError("a leaf Variable that requires grad cannot change shape in-place")
        result = function(self, *args, **kwargs)
        self._layout = result._layout
        if requires_grad(self) and result._grad_fn is not None:
            tape.attach(self, result._grad_fn)
        return self

    in_place.__name__ = function.__name__ + "_"
    in_place.__doc__ = f"Apply ``{function.__name__}`` to this tensor's own layout."
    method(in_place)


for _function in (squeeze, unsqueeze, transpose, t, as_strided):
    _in_place_view(_function)
