"""Find the op that made the first NaN or infinity."""

from __future__ import annotations

import contextlib

from rushlight._insight import trap
from rushlight._runtime import barrier, observers

__all__ = ["trap_nonfinite"]


class trap_nonfinite(contextlib.ContextDecorator):
    """Raise ``FloatingPointError`` for the first op that makes a NaN or an infinity.

    An infinity is an alarm if the op's inputs were finite, and a NaN if none of them was one. Like
    other errors in pending data, it is raised by the next barrier; the block ends with one. Writes
    that come from the bad result are dropped. Every thread is watched.
    """

    def __enter__(self) -> None:
        trap.set_trap(True)

    def __exit__(self, *exception: object) -> None:
        trap.set_trap(False)
        barrier.flush(observers.CHECK, everything=True)
