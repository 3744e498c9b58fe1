"""How a tensor's elements lie in its storage.

Layouts are interned, so memo tables hash them by identity. The intern table is bounded, so two
equal layouts may now and then be different objects: identity proves equality, never the reverse.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import devices, dtypes, shapes
from rushlight._core.dynamic import hint
from rushlight._core.memo import Memo
from rushlight._core.shapes import Shape, Size

_MAX_RANK = 64  # NumPy's limit.
_MAX_BYTES = 2**63
_interned = Memo()


class Layout:
    """Device, dtype, sizes, and strides and offset in elements. Make one with ``strided``."""

    __slots__ = (
        "device",
        "dtype",
        "shape",
        "strides",
        "offset",
        "size",
        "rank",
        "numel",
        "nbytes",
        "span",
        "contiguous",
        "byte_strides",
    )

    def __init__(
        self, device: devices.device, dtype: dtypes.dtype, shape: Shape, strides: Shape, offset: int
    ) -> None:
        check_rank(len(shape))
        if any(size < 0 for size in shape):
            raise RuntimeError(f"a tensor cannot have a negative size, got {list(shape)}")
        self.device, self.dtype = device, dtypes.parse(dtype, dtype)  # Refuses those we lack.
        self.shape, self.strides, self.offset = shape, strides, offset
        self.size = Size(shape)
        self.rank = len(shape)
        self.numel = math.prod(shape)
        self.nbytes = self.numel * dtype.itemsize
        # Empty dims and dims of size 1 hide nothing: kernels and NumPy get every number.
        extents = math.prod(filter(None, shape)), offset, *strides
        if max(map(hint, extents)) * dtype.itemsize >= _MAX_BYTES:
            raise RuntimeError(f"{self} overflows a 64-bit count of bytes")
        # Elements from the first to the last that this layout reaches.
        self.span = self.numel and 1 + sum((n - 1) * step for n, step in zip(shape, strides))
        self.contiguous = not self.numel or _is_packed(zip(shape[::-1], strides[::-1]))
        self.byte_strides = tuple(
            step * dtype.itemsize if n > 1 else 0 for n, step in zip(shape, strides)
        )

    @property
    def dense(self) -> bool:
        """Whether the elements fill their span, each once, in some order of the dims."""
        pairs = sorted(zip(self.shape, self.strides), key=lambda pair: pair[1])
        return self.contiguous or _is_packed(pairs)

    @property
    def repeats(self) -> bool:
        """Whether some dim is expanded, so that several indices name one element."""
        return any(size > 1 and not stride for size, stride in zip(self.shape, self.strides))

    @property
    def may_overlap(self) -> bool:
        """False if no two indices can name one element, as they do in sliding windows."""
        reach = 0
        for stride, size in sorted(zip(self.strides, self.shape)):
            if size > 1:
                if stride <= reach:
                    return True
                reach += stride * (size - 1)
        return False

    def same_elements(self, other: Layout) -> bool:
        """Whether every index names the same memory in both layouts."""
        return self is other or (
            (self.dtype, self.shape, self.offset) == (other.dtype, other.shape, other.offset)
            and self.byte_strides == other.byte_strides
        )

    def restride(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> Layout:
        return strided(self.device, self.dtype, tuple(shape), tuple(strides), self.offset + shift)

    def permute(self, order: Sequence[int]) -> Layout:
        return self.restride([self.shape[d] for d in order], [self.strides[d] for d in order])

    def expand(self, shape: Shape) -> Layout:
        """Return this layout repeated, by zero strides, to ``shape``."""
        if shape == self.shape:
            return self
        added = len(shape) - self.rank
        if added < 0 or any(old not in (1, new) for old, new in zip(self.shape, shape[added:])):
            raise RuntimeError(
                f"sizes {list(self.shape)} cannot be expanded to {list(shape)}: "
                "each size must match or be 1"
            )
        kept = zip(self.shape, shape[added:], self.strides)
        return self.restride(shape, [0] * added + [step * (old == new) for old, new, step in kept])

    def __repr__(self) -> str:
        return f"{self.dtype._name}{list(self.shape)} strides {self.strides} offset {self.offset}"


def check_rank(rank: int) -> None:
    if rank > _MAX_RANK:
        raise RuntimeError(f"a tensor can have at most {_MAX_RANK} dims, got {rank}")


def _is_packed(innermost_first: zip[tuple[int, int]] | list[tuple[int, int]]) -> bool:
    expected = 1
    for size, stride in innermost_first:
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True


def strided(
    device: devices.device, dtype: dtypes.dtype, shape: Shape, strides: Shape, offset: int = 0
) -> Layout:
    key = (device.type, device.index, dtype, shape, strides, offset)
    return _interned.get(key) or _interned.keep(key, Layout(device, dtype, shape, strides, offset))


def packed(device: devices.device, dtype: dtypes.dtype, shape: Sequence[int]) -> Layout:
    """Return the row-major layout of a new tensor."""
    return strided(device, dtype, tuple(shape), shapes.contiguous_strides(shape))
