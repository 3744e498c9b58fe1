"""What the readers of both formats share."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from rushlight._checkpoints import limits, rebuilding, unpickling

_CHUNK = 1 << 22  # Reading in pieces avoids a second copy of a large storage.


class WholeReads:
    """The next ``left`` bytes of a file. It raises EOFError where a file would return too few."""

    def __init__(self, file: IO[bytes], left: int) -> None:
        self._file, self.left = file, left

    def read(self, size: int) -> bytes:
        self._take(size)  # First, since a file allocates all that is asked for.
        if len(data := self._file.read(size)) < size:
            raise EOFError("it ends too early")
        return data

    def readline(self) -> bytes:
        line = self._file.readline()
        self._take(len(line))
        return line if line.endswith(b"\n") else line + self.read(1)

    def skip(self, size: int) -> None:
        self._take(size)
        self._file.seek(size, os.SEEK_CUR)

    def fill(self, elements: np.ndarray) -> None:
        memory = elements.view(np.uint8).data
        for start in range(0, len(memory), _CHUNK):
            memory[start : start + _CHUNK] = self.read(min(len(memory) - start, _CHUNK))

    def _take(self, size: int) -> None:
        if size > self.left:
            raise EOFError("it ends too early")
        self.left -= size


@dataclass(frozen=True)
class Request:
    """What the caller of ``load`` asked for."""

    map_location: Any
    is_safe: bool
    options: dict[str, Any]  # For the unpickler.

    def unpickle(
        self,
        source: WholeReads,
        find_storage: unpickling.FindStorage,
        known: dict[str, Any] = rebuilding.BY_NAME,
    ) -> Any:
        budget = limits.Budget(source.left) if self.is_safe else None
        return unpickling.unpickle(source, find_storage, known, budget, self.options)
