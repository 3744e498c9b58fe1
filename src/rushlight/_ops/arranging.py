"""Composites that move, repeat and line up elements."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes, errors, shapes
from rushlight._core.formats import contiguous_format
from rushlight._core.shapes import Shape, Size, integers, wrap_dim
from rushlight._ops import checks, copies, counting, gathering
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor


def _tensors(name: str, given: Any) -> list[Tensor]:
    """Return tensors that were passed one by one, or in a list."""
    if len(given) == 1 and isinstance(given[0], (list, tuple)):
        given = given[0]
    if not all(isinstance(each, Tensor) for each in given):
        raise TypeError(f"{name}: expected tensors, or one list of them")
    return list(given)


@op()
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """Shift elements along ``dims``, or in row-major order; those that fall off come round."""
    shifts, dims = integers(shifts), () if dims is None else integers(dims)
    if len(shifts) != (len(dims) or 1):
        raise RuntimeError(f"roll: got {len(shifts)} shifts for {len(dims)} dims")
    if not dims:
        return roll(input.reshape(-1), shifts, 0).view(input.shape)
    if not input.numel():
        return input.clone()
    for shift, dim in zip(shifts, dims):
        size = input.size(dim)
        moved = shift % size
        parts = [input.narrow(dim, size - moved, moved), input.narrow(dim, 0, size - moved)]
        input = copies.cat(parts, dim)
    return input


@op()
def repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeat each slice along ``dim``, or each element, where it stands.

    ``repeats`` is one count or a count for each. Given only counts, repeat their positions.
    """
    if dim is None and repeats is not None:
        input = input.reshape(-1)
    dim = wrap_dim(dim or 0, input.ndim)
    if repeats is None:
        result = _repeated_positions(input, input.size(0))
    elif isinstance(repeats, Tensor):
        positions = _repeated_positions(repeats, input.size(dim))
        result = gathering.index_select(input, dim, positions)
    elif operator.index(repeats) < 0:
        raise RuntimeError(f"repeat_interleave: repeats must not be negative, got {repeats}")
    else:
        shape = (*input.shape[:dim], input.size(dim), repeats, *input.shape[dim + 1 :])
        spread = input.unsqueeze(dim + 1).expand(shape)
        result = spread.clone(memory_format=contiguous_format).flatten(dim, dim + 1)
    if output_size not in (None, result.shape[dim]):
        raise RuntimeError(
            f"repeat_interleave: output_size is {output_size}, but should be {result.shape[dim]}"
        )
    return result


def _repeated_positions(repeats: Tensor, size: int) -> Tensor:
    if repeats.dtype not in (dtypes.int64, dtypes.int32) or repeats.shape not in (
        (),
        (1,),
        (size,),
    ):
        raise RuntimeError(
            f"repeat_interleave: expected 1 or {size} integer counts, "
            f"not {repeats.dtype} {list(repeats.shape)}"
        )
    times = counting.contents("repeat_interleave", repeats)
    if (times < 0).any():
        raise RuntimeError("repeat_interleave: repeats must not be negative")
    total = np.broadcast_to(times, size).sum(dtype=np.float64)  # In integers it could wrap.
    if total * times.itemsize < 2**62:
        with contextlib.suppress(MemoryError):
            return host.adopt(np.arange(size, dtype=times.dtype).repeat(times))
    raise errors.out_of_memory("repeat_interleave", int(total) * times.itemsize)


@op(forms=FUNCTION)
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Expand each vector over the grid of all of them. ``"xy"`` swaps the first two dims."""
    vectors = _tensors("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    if len({(x.dtype, x.device) for x in vectors}) != 1 or any(x.ndim > 1 for x in vectors):
        raise RuntimeError("meshgrid: expected one or more vectors of one dtype and device")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].numel() for axis in axes]
    return tuple(
        vector.view([size if at == axis else 1 for at, size in enumerate(shape)]).expand(shape)
        for vector, axis in zip(vectors, axes)
    )


@op(forms=FUNCTION)
def broadcast_shapes(*sizes: Any) -> Size:
    """Return the shape to which all the given shapes broadcast."""
    given = list(map(integers, sizes))
    if any(size < 0 for shape in given for size in shape):
        raise ValueError(f"broadcast_shapes: a size is negative in {given}")
    return Size(shapes.broadcast(*given))


@op(forms=FUNCTION)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Return views of the tensors, expanded to their common shape."""
    parts = _tensors("broadcast_tensors", tensors)
    shape = shapes.broadcast(*(part.shape for part in parts))
    return tuple(part.expand(shape) for part in parts)


def _padded(name: str, tensors: Any, rank: int, pad: Callable[[Shape], Shape]) -> Any:
    parts = [x if x.ndim >= rank else x.view(pad(x.shape)) for x in _tensors(name, tensors)]
    return parts[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else tuple(parts)


@op(forms=FUNCTION)
def atleast_1d(*tensors: Any) -> Any:
    """View each 0-d tensor as a vector."""
    return _padded("atleast_1d", tensors, 1, lambda _: (1,))


@op(forms=FUNCTION)
def atleast_2d(*tensors: Any) -> Any:
    """View each tensor of fewer than two dims as one row."""
    return _padded("atleast_2d", tensors, 2, lambda shape: (1, 1, *shape)[-2:])


def _some(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}: expected a list or tuple of tensors")
    if not tensors:
        raise RuntimeError(f"{name}: expected at least one tensor")
    return tensors


@op(forms=FUNCTION)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or other tensors along their second dim."""
    parts = atleast_1d(_some("hstack", tensors))
    return copies.cat(parts, 0 if parts[0].ndim == 1 else 1)


@op(forms=FUNCTION, aliases=["row_stack"])
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their first dim, taking a vector as one row."""
    return copies.cat(atleast_2d(_some("vstack", tensors)))


@op(forms=FUNCTION)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their second dim, taking a vector as one column."""
    given = [_some("column_stack", tensors)]
    return copies.cat(_padded("column_stack", given, 2, lambda shape: (*shape, 1, 1)[:2]), 1)


@op()
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """Like ``gather``, but the other dims broadcast. With no ``dim``, both are flattened."""
    if indices.dtype is not dtypes.int64:
        raise RuntimeError(f"take_along_dim: indices must be int64, not {indices.dtype}")
    if dim is None:
        return gathering.gather(input.reshape(-1), 0, indices.reshape(-1))
    if input.ndim != indices.ndim:
        raise RuntimeError(f"take_along_dim: input has {input.ndim} dims, indices {indices.ndim}")
    size, dim = input.size(dim), wrap_dim(dim, input.ndim)
    shape = shapes.broadcast((*input.shape[:dim], 1, *input.shape[dim + 1 :]), indices.shape)
    if indices.numel():
        indices = checks.in_range("take_along_dim", indices, size, wraps=True, error=RuntimeError)
    source = input.expand(*shape[:dim], size, *shape[dim + 1 :])
    axes = tuple(None if at == dim else at for at in range(input.ndim))
    return gathering.take_at(source, [indices], axes, shape)
