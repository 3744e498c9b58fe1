"""Find the op that made the first NaN or infinity."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rushlight._insight import trap
from rushlight._runtime import barrier, observers

__all__ = ["trap_nonfinite"]


@contextlib.contextmanager
def trap_nonfinite() -> Iterator[None]:
    """Raise ``FloatingPointError`` for the first op that makes a NaN or an infinity.

    An infinity is an alarm if the op's inputs were finite, and a NaN if none of them was one. Like
    other errors in pending data, it is raised by the next barrier; the block ends with one.
    """
    trap.set_trap(True)
    try:
        yield
    finally:
        trap.set_trap(False)
    barrier.flush(observers.CHECK)
