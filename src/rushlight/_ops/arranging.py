"""Composites that move, repeat and line up elements."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes, errors, shapes
from rushlight._core.formats import contiguous_format
from rushlight._core.shapes import Shape, Size, integers, wrap_dim, wrap_dims
from rushlight._names import index_rules, rules, shape_rules
from rushlight._ops import checks, copies, counting, gathering
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor import host
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor


def _tensors(name: str, given: Any) -> list[Tensor]:
    """Return tensors that were passed one by one, or in a list."""
    if len(given) == 1 and isinstance(given[0], (list, tuple)):
        given = given[0]
    if not all(isinstance(each, Tensor) for each in given):
        raise TypeError(f"{name}: expected tensors, or one list of them")
    return list(given)


@op(names=rules.keep)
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


def _mirrored(name: str, input: Tensor, dim: int) -> Tensor:
    if input.ndim <= dim:
        raise RuntimeError(f"{name}: needs at least {dim + 1} dims, got {input.ndim}")
    return gathering.flip(input, dim)


@op(names=rules.keep)
def flipud(input: Tensor) -> Tensor:
    """Reverse the first dim."""
    return _mirrored("flipud", input, 0)


@op(names=rules.keep)
def fliplr(input: Tensor) -> Tensor:
    """Reverse the second dim."""
    return _mirrored("fliplr", input, 1)


@op(names=shape_rules.rot90)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Rotate by ``k`` quarter turns, from the first of two dims towards the second."""
    plane, rank = integers(dims), input.ndim
    if len(plane) != 2 or rank < 2:
        raise RuntimeError(f"rot90: {list(plane)} must name two of the tensor's {rank} dims")
    (first, second), turns = wrap_dims(plane, rank), operator.index(k) % 4
    if not turns:
        return input.clone(memory_format=contiguous_format)
    if turns == 2:
        return gathering.flip(input, first, second)
    flipped = gathering.flip(input, second if turns == 1 else first)
    return standalone(flipped.transpose(first, second))


@op(names=shape_rules.repeat_interleave)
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
    is_integer = repeats.dtype in (dtypes.int64, dtypes.int32)
    if not is_integer or repeats.shape not in ((), (1,), (size,)):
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
            return host.adopt(np.arange(size, dtype=times.dtype).repeat(times), repeats.device)
    raise errors.out_of_memory("repeat_interleave", int(total) * times.itemsize)


@op(forms=FUNCTION, names=shape_rules.meshgrid)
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


def _check_vector(name: str, tensor: Tensor) -> None:
    if tensor.ndim != 1:
        raise RuntimeError(f"{name}: expected a vector, not sizes {list(tensor.shape)}")


@op(forms=FUNCTION, names=lambda use: use.names if len(use.tensors) == 1 else ())
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Return a row for each way to pick one element of every vector. A lone one stays as it is."""
    vectors = _tensors("cartesian_prod", tensors)
    for each in vectors:
        _check_vector("cartesian_prod", each)
    if len(vectors) == 1:
        return vectors[0]
    return standalone(copies.stack(meshgrid(vectors), -1).flatten(0, -2))


@op(forms=FUNCTION, names=rules.nameless)
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Return a row for each choice of ``r`` of a vector's elements, in ``itertools``' order."""
    _check_vector("combinations", input)
    if operator.index(r) < 0:
        raise RuntimeError(f"combinations: r must not be negative, got {r}")
    if not r:
        return input.new_empty(0)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    count = math.comb(len(input) + (r - 1 if with_replacement else 0), r)
    chosen = itertools.chain.from_iterable(choose(range(len(input)), r))
    positions = np.fromiter(chosen, np.int64, count * r).reshape(count, r)
    return gathering.take_at(input, [host.adopt(positions, input.device)], (None,), (count, r))


@op(forms=FUNCTION, names=shape_rules.added_last)
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """Return a row of the first ``N`` powers of each element, by default with the highest first."""
    _check_vector("vander", x)
    count = len(x) if N is None else operator.index(N)
    if count < 0:
        raise RuntimeError(f"vander: N must not be negative, got {N}")
    column = x.to(dtypes.promote_types(x.dtype, dtypes.int64)).unsqueeze(1)
    factors = [column.new_ones(len(x), min(count, 1)), column.expand(-1, max(count - 1, 0))]
    powers = copies.cat(factors, 1).cumprod(1)
    return powers if increasing else gathering.flip(powers, 1)


@op(forms=FUNCTION, names=rules.nameless)
def broadcast_shapes(*sizes: Any) -> Size:
    """Return the shape to which all the given shapes broadcast."""
    given = list(map(integers, sizes))
    if any(size < 0 for shape in given for size in shape):
        raise ValueError(f"broadcast_shapes: a size is negative in {given}")
    return Size(shapes.broadcast(*given))


@op(forms=FUNCTION, names=rules.each_keeps)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Return views of the tensors, expanded to their common shape."""
    parts = _tensors("broadcast_tensors", tensors)
    shape = shapes.broadcast(*(part.shape for part in parts))
    return tuple(part.expand(shape) for part in parts)


def _padded(name: str, tensors: Any, rank: int, pad: Callable[[Shape], Shape]) -> Any:
    parts = [x if x.ndim >= rank else x.view(pad(x.shape)) for x in _tensors(name, tensors)]
    return parts[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else tuple(parts)


@op(forms=FUNCTION, names=rules.each_keeps)
def atleast_1d(*tensors: Any) -> Any:
    """View each 0-d tensor as a vector."""
    return _padded("atleast_1d", tensors, 1, lambda _: (1,))


@op(forms=FUNCTION, names=rules.each_keeps)
def atleast_2d(*tensors: Any) -> Any:
    """View each tensor of fewer than two dims as one row."""
    return _padded("atleast_2d", tensors, 2, lambda shape: (1, 1, *shape)[-2:])


@op(forms=FUNCTION, names=shape_rules.atleast_3d)
def atleast_3d(*tensors: Any) -> Any:
    """View each tensor of fewer than three dims as rows, with a last dim of size 1."""
    return _padded("atleast_3d", tensors, 3, lambda shape: (1, 1, *shape, 1)[-3:])


def _some(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}: expected a list or tuple of tensors")
    if not tensors:
        raise RuntimeError(f"{name}: expected at least one tensor")
    return tensors


@op(forms=FUNCTION, names=shape_rules.cat)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or other tensors along their second dim."""
    parts = atleast_1d(_some("hstack", tensors))
    return copies.cat(parts, 0 if parts[0].ndim == 1 else 1)


@op(forms=FUNCTION, aliases=["row_stack"], names=rules.unify)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their first dim, taking a vector as one row."""
    return copies.cat(atleast_2d(_some("vstack", tensors)))


@op(forms=FUNCTION, names=shape_rules.dstack)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their third dim, as ``atleast_3d`` sees them."""
    return copies.cat(atleast_3d(_some("dstack", tensors)), 2)


@op(forms=FUNCTION, names=shape_rules.column_stack)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their second dim, taking a vector as one column."""
    given = [_some("column_stack", tensors)]
    return copies.cat(_padded("column_stack", given, 2, lambda shape: (*shape, 1, 1)[:2]), 1)


@op(names=index_rules.gather)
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
    return gathering.take_at(source, [indices], gathering.all_but(dim, input.ndim), shape)
