"""Decode a finished capture into events, barriers and kernels. Times are Unix nanoseconds."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

from rushlight._insight import clock
from rushlight._insight.collector import HEADER, OP, Allocation, Capture, ThreadLog, guarded
from rushlight._insight.inputs import codec
from rushlight._runtime.observers import Report


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class Event(NamedTuple):
    id: int
    kind: str
    name: str  # An op's label; a module's path; for a barrier, the function that the user called.
    thread: int
    start: int
    end: int
    parent: int  # The event that this happened inside, or 0. It may be outside the capture.
    forward: int  # For a step of a backward pass: the op that it is the derivative of, or 0.
    stack: tuple[Frame, ...]  # The user's frames, innermost first; without ``stacks``, only that.
    raw_inputs: bytes

    @property
    def inputs(self) -> list[Any]:
        return codec.decode(self.raw_inputs)


@dataclass(frozen=True)
class KernelRun:
    start: int
    end: int
    info: Any  # A ``describing.KernelInfo``. Its calls are positions in the barrier's report.


@dataclass(frozen=True)
class Barrier:
    event: int
    report: Report
    kernels: list[KernelRun]

    @property
    def compiling(self) -> int:
        return self.report.planned - self.report.start if self.report.compiled else 0


def _frame(code: CodeType, offset: int) -> Frame:
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return Frame(code.co_filename, next(lines, None) or code.co_firstlineno, code.co_name)


class Timeline:
    """Events are decoded afresh each time that they are walked, since there may be millions."""

    def __init__(self, capture: Capture) -> None:
        self.capture, self._log = capture, capture.log
        self.threads = {each.id: each.name for each in self._log.threads}

    @functools.cached_property
    def _labels(self) -> dict[int, tuple[str, str]]:
        numbered = dict(self._log.labels).items()
        return {at: key if isinstance(key, tuple) else (OP, key.label) for key, at in numbered}

    @functools.cached_property
    def _stacks(self) -> dict[int, tuple[Frame, ...]]:
        numbered, kept = dict(self._log.sites).items(), None if self.capture.stacks else 2
        return {at: tuple(map(_frame, key[:kept:2], key[1:kept:2])) for key, at in numbered}

    def events(self) -> Iterator[Event]:
        """Yield events in the order that they began, but a barrier as it ended."""
        return heapq.merge(*map(self._events_of, list(self._log.threads)))

    def _events_of(self, thread: ThreadLog) -> Iterator[Event]:
        first, last, shapes = self.capture.start, self.capture.end, self.capture.shapes
        labels, stacks = self._labels, self._stacks
        with guarded():
            for record in thread.events:
                end, start, own, parent, forward, label, site = HEADER.unpack_from(record)
                if first <= start <= last:
                    end = max(start, min(end or last, last))  # It may have been open at the end.
                    inputs = bytes(record[HEADER.size :]) if shapes else b""
                    (kind, name), stack = labels[label], stacks[site]
                    yield Event(
                        own, kind, name, thread.id, start, end, parent, forward, stack, inputs
                    )

    def own_times(self) -> Iterator[tuple[Event, int]]:
        """Yield each event after its children, with the time for which it was innermost."""
        for thread in list(self._log.threads):
            stack: list[list[Any]] = []  # The open events, each with its own time so far.
            for event in self._events_of(thread):
                while stack and stack[-1][0].end <= event.start:
                    yield tuple(stack.pop())
                # A range that was closed out of turn covers only the start of its last child.
                start = event.start
                for outer in reversed(stack):
                    end = max(start, min(event.end, outer[0].end))
                    outer[1] -= end - start
                    if (start := end) == event.end:
                        break
                stack.append([event, event.end - event.start])
            yield from map(tuple, reversed(stack))  # type: ignore[misc]

    @functools.cached_property
    def barriers(self) -> dict[int, Barrier]:
        """By the id of their event, in order of time."""
        reports = [
            pair
            for thread in list(self._log.threads)
            for pair in list(thread.reports)
            if self.capture.start <= pair[1].start <= self.capture.end
        ]
        reports.sort(key=lambda pair: pair[1].start)
        return {own: Barrier(own, report, self._kernels(report)) for own, report in reports}

    @functools.cached_property
    def _to_time(self) -> Any:
        return clock.converter(self._log.first_pairs, self.capture.last_pairs)

    def _kernels(self, report: Report) -> list[KernelRun]:
        if report.binding is None:
            return []
        from rushlight._runtime import describing  # Brings in the compiler.

        with guarded():
            infos = describing.kernels_of(report.binding.plan.recipe, report.binding.integers)
            # A failed check stops a plan, and leaves the later readings at zero.
            times = [
                min(max(self._to_time(each), report.planned), report.end)
                for each in report.ticks
                if each
            ]
            return [
                KernelRun(times[x.step], times[x.step + 1], x)
                for x in infos
                if x.step + 1 < len(times)
            ]
        return []

    @property
    def allocations(self) -> list[Allocation]:
        first, last = self.capture.start, self.capture.end
        found = list(self._log.allocations) if self.capture.memory else []
        return [each for each in found if first <= each.time <= last]
