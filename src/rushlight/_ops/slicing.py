"""Views of a part of a tensor: slices, splits and diagonals."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes, dynamic
from rushlight._core.layout import Layout
from rushlight._core.memo import memoized
from rushlight._core.shapes import Shape, integers, wrap_dim, wrap_dims
from rushlight._names import index_rules, rules, shape_rules
from rushlight._ops.copies import cat
from rushlight._ops.table import op
from rushlight._tensor import naming, tape
from rushlight._tensor.tape import view_of
from rushlight._tensor.tensor import Tensor


def _placed(grad: Tensor, shape: Shape, cut: Any) -> Tensor:
    """Return zeros of ``shape`` with ``grad`` in the part that ``cut`` selects."""
    result = grad.new_zeros(shape)
    cut(result).copy_(grad)
    return result


# What indexing does to each dim: an int selects, (start, stop, step) slices, None inserts a dim,
# and Ellipsis stands for all dims that are not mentioned.
BasicIndex = tuple[Any, ...]
WHOLE = (None, None, None)


def _index_grad(grad: Tensor, input_shape: Shape, key: BasicIndex) -> Tensor:
    return _placed(grad, input_shape, lambda whole: _index(whole, key))


@op(
    grads={"input": _index_grad},
    history="Slice",
    names=lambda use: index_rules.indexed(use.names, use["key"]),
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
            start, count, step = _taken(shape[dim], *item)
            shift += start * strides[dim]
            # A step that is never taken may be too large for a stride.
            shape[dim], strides[dim] = (
                count,
                strides[dim] * (step if step < 2**31 or count > 1 else 1),
            )
            dim += 1
        else:
            size = shape.pop(dim)
            if not -size <= item < size:
                raise IndexError(f"index {item} is out of bounds for a dim of size {size}")
            shift += item % size * strides.pop(dim)
    return layout.restride(shape, strides, shift)


def _taken(size: int, start: int | None, stop: int | None, step: int | None) -> Shape:
    """Return a slice's start, count and step. ``range`` would need a dynamic size's value."""

    def within(bound: int) -> int:
        return max(bound + size, 0) if bound < 0 else min(bound, size)

    start, stop, step = within(start or 0), size if stop is None else within(stop), step or 1
    return start, max(stop - start + step - 1, 0) // step, step


def _existing_dim(name: str, input: Tensor, dim: int, error: type[Exception] = RuntimeError) -> int:
    if not input._layout.rank:
        raise error(f"{name} cannot be applied to a 0-d tensor")
    return wrap_dim(dim, input._layout.rank)


@op(names=rules.remove)
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Return one slice along ``dim``, without that dim."""
    dim = _existing_dim("select", input, dim, IndexError)
    return _index(input, (WHOLE,) * dim + (dynamic.index(index),))


@op(names=rules.keep)
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """Return ``length`` slices along ``dim``, from ``start``."""
    dim = _existing_dim("narrow", input, dim)
    if isinstance(start, Tensor) and (start.ndim or start.dtype._kind != dtypes.INTEGER):
        raise RuntimeError("narrow: a tensor given as start must be a 0-d integer one")
    size, start, length = input.shape[dim], dynamic.index(start), dynamic.index(length)
    if not -size <= start <= size:
        raise IndexError(f"narrow: start {start} is out of range for a dim of size {size}")
    start += size * (start < 0)
    if not 0 <= length <= size - start:
        raise RuntimeError(f"narrow: start {start} and length {length} do not fit size {size}")
    return _index(input, (WHOLE,) * dim + ((start, start + length, None),))


@op(grads={"input": lambda grad, dim: cat(grad, dim)}, history="Split")
def _split(input: Tensor, lengths: Shape, dim: int) -> tuple[Tensor, ...]:
    return _several([view_of(input, part) for part in _split_layouts(input._layout, lengths, dim)])


def _several(views: list[Tensor]) -> tuple[Tensor, ...]:
    if tape.mode.enabled:  # Otherwise they are restricted already.
        for each in views:
            each._restriction = tape.ONE_OF_SEVERAL
    return tuple(views)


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


@op(names=rules.keep)
def split(
    input: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Tensor, ...]:
    """Cut along ``dim`` into parts of the given lengths, or of one length and a remainder."""
    if split_size is not None:  # The method's name for the same parameter.
        split_size_or_sections = split_size
    dim = _existing_dim("split", input, dim)
    if isinstance(split_size_or_sections, (tuple, list)):
        return _split(input, integers(split_size_or_sections), dim)
    size, length = input._layout.shape[dim], dynamic.index(split_size_or_sections)
    if length < 0 or (size and not length):
        raise RuntimeError(f"split: a dim of size {size} cannot be cut into parts of {length}")
    whole, rest = divmod(size, length or 1)
    return _split(input, (length,) * whole + (rest,) * (rest > 0 or not whole), dim)


@op(names=rules.keep)
def split_with_sizes(input: Tensor, split_sizes: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut along ``dim`` into parts of the given lengths."""
    return _split(input, integers(split_sizes), _existing_dim("split_with_sizes", input, dim))


@op(names=rules.keep)
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut along ``dim`` into at most ``chunks`` parts of equal length, but for the last."""
    dim = _existing_dim("chunk", input, dim)
    if chunks <= 0:
        raise RuntimeError(f"chunk: chunks must be greater than 0, got {chunks}")
    size = input._layout.shape[dim]
    return split(input, -(-size // chunks) if size else (0,) * chunks, dim)


@op(
    grads={"input": lambda grad, dim: cat([each.unsqueeze(dim) for each in grad], dim)},
    names=rules.remove,
)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Return every slice along ``dim``, without that dim."""
    dim = _existing_dim("unbind", input, dim, IndexError)
    lead = (WHOLE,) * dim
    return _several([_index(input, (*lead, at)) for at in range(input._layout.shape[dim])])


@op(
    grads={
        "input": lambda grad, input_shape, offset, dim1, dim2: _placed(
            grad, input_shape, lambda x: x.diagonal(offset, dim1, dim2)
        )
    },
    names=shape_rules.diagonal,
)
def diagonal(
    input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, *, outdim: str | None = None
) -> Tensor:
    """Return a diagonal of two dims as a new last dim; positive offsets lie above the main one."""
    layout, offset = input._layout, dynamic.index(offset)
    rows, columns = wrap_dims((dim1, dim2), layout.rank)
    down, right = max(-offset, 0), max(offset, 0)
    length = max(0, min(layout.shape[rows] - down, layout.shape[columns] - right))
    shift = down * layout.strides[rows] + right * layout.strides[columns] if length else 0
    rest = layout.permute([dim for dim in range(layout.rank) if dim not in (rows, columns)])
    step = layout.strides[rows] + layout.strides[columns]
    result = view_of(input, rest.restride((*rest.shape, length), (*rest.strides, step), shift))
    return result if outdim is None else naming.name_dims(result, -1, outdim)
