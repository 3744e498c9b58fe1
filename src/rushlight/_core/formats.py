"""Named orders of dims in memory."""

from __future__ import annotations

from rushlight._core import shapes
from rushlight._core.layout import Layout
from rushlight._core.shapes import Shape


class _Named:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Named):
    """How a tensor is stored. Every tensor is ``strided``."""

    __module__ = "rushlight"


class memory_format(_Named):
    """An order of dims in memory."""

    __module__ = "rushlight"


strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")


def dim_order(wanted: memory_format, source: Layout) -> Shape:
    """Return dims from outermost to innermost, for a new tensor like ``source``."""
    if wanted is contiguous_format or (wanted is preserve_format and source.contiguous):
        return tuple(range(source.rank))
    if wanted is preserve_format:
        return shapes.memory_order(source.shape, [source.strides])
    if wanted not in (channels_last, channels_last_3d):
        raise TypeError(f"memory_format must be a torch.memory_format, not {wanted!r}")
    rank = 4 if wanted is channels_last else 5
    if source.rank != rank:
        raise RuntimeError(f"{wanted} needs a tensor of {rank} dims, not of {source.rank}")
    return (0, *range(2, rank), 1)


def strides_for(wanted: memory_format, source: Layout) -> Shape:
    if wanted is preserve_format and source.dense:
        return source.strides
    order = dim_order(wanted, source)
    strides = shapes.contiguous_strides([source.shape[dim] for dim in order])
    return tuple(strides[dim] for dim in shapes.inverse(order))
