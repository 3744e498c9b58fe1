"""Map the processor's cycle counter, which kernels read, to Unix time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

PAIRS = 51
_TRIES = 4


class Pair(NamedTuple):
    wall: int  # Nanoseconds of Unix time.
    ticks: int


def measure_pair() -> Pair:
    """Read the counter between two readings of the clock, and keep the tightest of a few tries."""
    from rushlight._backends.cpu.scheduler import native  # Brings in LLVM.

    counter, now = native().counter, time.time_ns
    tries = [(now(), counter(), now()) for _ in range(_TRIES)]
    before, ticks, after = min(tries, key=lambda each: each[2] - each[0])
    return Pair((before + after) // 2, ticks)


def measure_pairs(count: int = PAIRS) -> list[Pair]:
    return [measure_pair() for _ in range(count)]


def converter(first: Sequence[Pair], last: Sequence[Pair]) -> Callable[[int], int]:
    """Fit a line through pairs from two times. Medians discard readings that were interrupted."""
    wall, ticks = first[0]  # Measured from here, nanoseconds still fit in a float.
    rate = statistics.median(
        (late.wall - early.wall) / max(late.ticks - early.ticks, 1)
        for early, late in zip(first, last)
    )
    offset = statistics.median(x.wall - wall - (x.ticks - ticks) * rate for x in (*first, *last))
    return lambda reading: wall + round((reading - ticks) * rate + offset)
