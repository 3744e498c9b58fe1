"""What each barrier tells those who are listening, such as a profiler. Reports hold no data."""

from __future__ import annotations

import array
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rushlight._core.graph import Call, Value
from rushlight._runtime.batches import Batch

if TYPE_CHECKING:
    from rushlight._runtime.plans import Binding
    from rushlight._runtime.recipes import Recipe

# Why a barrier happened.
READ = "pending data was read"
FALLBACK = "an op that runs on NumPy needed pending data"
SHARED = "memory that others can see was involved"
CHECK = "a pending check had to pass before state changed"
STEP = "an optimizer's step ended"
BUDGET = "the budget of pending work was used up"
DEVICE = "the next op was on another device"
ASKED = "it was asked for"
FORK = "the process forked"


@dataclass(slots=True)
class Report:
    """One barrier. Its times are in nanoseconds of Unix time."""

    cause: str
    calls: Sequence[Call]
    origins: Sequence[int]  # For each call, its queue's ``origin`` when it was recorded.
    start: int
    planned: int = 0  # When a plan had been found or compiled.
    end: int = 0
    binding: Binding | None = None  # None if there was no plan, and NumPy ran the calls.
    compiled: bool = False  # Whether this barrier missed the plan cache.
    earlier: Sequence[Recipe] = ()  # After a miss: what the cache held, oldest first.
    ticks: Sequence[int] = ()  # The cycle counter before the plan's first step, and after each.


# Each gets a report, and the results that the barrier stored, by the position of their call.
listeners: list[Callable[[Report, dict[int, Value]], None]] = []


def begin(cause: str, batch: Batch, start: int) -> Report:
    origins = array.array("q", [value.origin for value in batch.values])
    return Report(cause, batch.calls, origins, start, planned=start)


def tell(report: Report, batch: Batch) -> None:
    report.end = time.time_ns()
    for listener in tuple(listeners):
        listener(report, {at: batch.values[at] for at in batch.kept})
