"""Rules on plain tuples of sizes and strides."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from rushlight._core.dynamic import Refusal, index

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """The sizes of a tensor's dims."""

    __module__ = "rushlight"
    __slots__ = ()

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size:
        return tuple.__new__(cls, map(index, sizes))

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Any:
        joined = tuple(self) + other
        return Size(joined) if all(isinstance(each, int) for each in other) else joined

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def integers(values: Any) -> Shape:
    """Return the ints in ``(2, 3)``, ``((2, 3),)`` or ``2``: the ways to pass sizes and dims."""
    if not isinstance(values, (tuple, list)):
        return (index(values),)
    if len(values) == 1 and isinstance(values[0], (tuple, list)):
        values = values[0]
    try:
        return tuple(map(operator.index, values))
    except Refusal:  # The slower way is kept off the path that every view takes.
        return tuple(map(index, values))


def wrap_dim(dim: SupportsIndex, rank: int) -> int:
    """Return ``dim`` counted from the front. A 0-d tensor accepts 0 and -1."""
    dim, rank = operator.index(dim), rank or 1
    if not -rank <= dim < rank:
        raise IndexError(
            f"Dimension out of range: got {dim}, but the range is [{-rank}, {rank - 1}]"
        )
    return dim % rank


def wrap_dims(dims: Any, rank: int) -> Shape:
    wrapped = tuple(wrap_dim(dim, rank) for dim in integers(dims))
    if len(set(wrapped)) != len(wrapped):
        raise RuntimeError(f"a dim appears more than once in {dims}")
    return wrapped


def contiguous_strides(shape: Sequence[Any]) -> tuple[Any, ...]:
    """Return row-major strides. The sizes may be traced integers."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step = step * (size or 1)
    return tuple(reversed(strides))


def broadcast(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                raise RuntimeError(
                    f"shapes {' and '.join(str(list(each)) for each in shapes)} do not broadcast: "
                    f"size {result[dim]} must match size {size} at dim {dim}"
                )
    return tuple(result)


def infer_size(shape: Shape, numel: int) -> Shape:
    """Return ``shape`` with its -1 replaced so that it holds ``numel`` elements."""
    if shape.count(-1) > 1 or any(size < -1 for size in shape):
        raise RuntimeError(f"shape {list(shape)} is invalid: only one size may be -1, and no less")
    known = math.prod(size for size in shape if size != -1)
    if -1 in shape and known and numel % known == 0:
        return tuple(numel // known if size == -1 else size for size in shape)
    if -1 in shape or known != numel:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {numel}")
    return shape


def view_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """Return strides that show the same elements in shape ``target``, or None if none do."""
    if 0 in shape or not shape:
        return strides if shape == target else contiguous_strides(target)
    runs = [[shape[-1], strides[-1]]]  # (length, stride) of evenly spaced runs, innermost first.
    for size, stride in zip(shape[-2::-1], strides[-2::-1]):
        if size == 1 or stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        else:
            runs.append([size, stride])
    result, remaining = [], list(target)
    for length, stride in runs:
        covered = 1
        while remaining and (covered < length or remaining[-1] == 1):
            result.append(covered * stride)
            covered *= remaining.pop()
        if covered != length:
            return None
    return tuple(reversed(result))


def memory_order(shape: Shape, operand_strides: Sequence[Shape]) -> Shape:
    """Order dims from outermost to innermost as the operands lie in memory.

    The first operand with an opinion on two dims decides, which is how an elementwise result
    comes to have the layout that PyTorch gives it.
    """

    def compare(first: int, second: int) -> int:
        for strides in operand_strides:
            if strides[first] and strides[second]:
                if strides[first] != strides[second]:
                    return strides[first] - strides[second]
                if shape[first] > shape[second]:
                    return 1
        return 0

    order = list(reversed(range(len(shape))))
    for moving in range(1, len(order)):  # An insertion sort, because the order is only partial.
        for place in reversed(range(moving)):
            verdict = compare(order[place], order[moving])
            if verdict < 0:
                break
            if verdict > 0:
                order[place], order[moving] = order[moving], order[place]
                moving = place
    return tuple(reversed(order))


def inverse(order: Sequence[int]) -> Shape:
    """Return the permutation that undoes ``order``."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
