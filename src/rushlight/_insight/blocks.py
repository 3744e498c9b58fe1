"""A list of records that never moves what it holds, and has no object for each."""

from __future__ import annotations

import array
import itertools
from collections.abc import Iterator

BLOCK_BYTES = 2**16


class AppendOnlyList:
    """Records of any length, in blocks of a fixed size. Only one thread may append."""

    __slots__ = ("_blocks", "_block", "_ends", "_used")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Forget every record. References to them stay valid, and keep their block alive."""
        self._blocks: list[tuple[memoryview, array.array[int]]] = []
        self._used = BLOCK_BYTES + 1  # So that the first record starts a block.

    def append(self, record: bytes) -> memoryview:
        """Return the record's own memory, which stays valid and writable as the list grows."""
        start = self._used
        end = start + len(record)
        if end > BLOCK_BYTES:
            start, end = 0, len(record)
            self._block, self._ends = memoryview(bytearray(max(BLOCK_BYTES, end))), array.array("I")
            self._blocks.append((self._block, self._ends))
        place = self._block[start:end]
        place[:] = record
        self._used = end
        self._ends.append(end)
        return place

    def __len__(self) -> int:
        return sum(len(ends) for _, ends in self._blocks)

    def __iter__(self) -> Iterator[memoryview]:
        for block, bounds in self.blocks():
            yield from (block[start:end] for start, end in itertools.pairwise(bounds))

    def blocks(self) -> Iterator[tuple[memoryview, list[int]]]:
        """Yield each block with the bounds of its records, to read many at once."""
        for block, ends in list(self._blocks):
            yield block, [0, *ends]

    @property
    def nbytes(self) -> int:
        return sum(len(block) + len(ends) * ends.itemsize for block, ends in self._blocks)
