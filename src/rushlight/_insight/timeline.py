"""Decode a finished capture into events, barriers and kernels. Times are Unix nanoseconds."""

from __future__ import annotations

import functools
import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from rushlight._insight import clock
from rushlight._insight.collector import HEADER, HEADER_FIELDS, OP, Capture, ThreadLog, guarded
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


_make_event = functools.partial(tuple.__new__, Event)
_COLUMNS = np.dtype([(name, "<" + code) for name, code in HEADER_FIELDS.items()])


class Allocation(NamedTuple):
    time: int
    nbytes: int  # Negative when memory is freed.
    event: int  # The op whose result it is, or 0.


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
        sites, kept = dict(self._log.sites).items(), None if self.capture.stacks else 1
        return {at: tuple(itertools.starmap(_frame, places[:kept])) for at, places in sites}

    def events(self) -> Iterator[Event]:
        """Yield events in the order that they began, but a barrier as it ended."""
        streams = [self._events_of(each) for each in list(self._log.threads)]
        return streams[0] if len(streams) == 1 else heapq.merge(*streams)

    def _events_of(self, thread: ThreadLog) -> Iterator[Event]:
        blocks = (self._decode(thread.id, *each) for each in thread.events.blocks())
        return itertools.chain.from_iterable(blocks)

    def _decode(self, thread: int, block: memoryview, bounds: list[int]) -> Iterable[Event]:
        """Decode a block by columns, which is several times faster than by records."""
        first, last = self.capture.start, self.capture.end
        with guarded():
            data, places = bytes(block), np.array(bounds)
            headers = np.frombuffer(data, np.uint8)[places[:-1, None] + np.arange(HEADER.size)]
            rows = headers.view(_COLUMNS)[:, 0]
            (wanted,) = np.nonzero((first <= rows["start"]) & (rows["start"] <= last))
            rows, raw = rows[wanted], [b""] * len(wanted)
            if self.capture.shapes:
                spans = zip((places[wanted] + HEADER.size).tolist(), places[wanted + 1].tolist())
                raw = [data[start:end] for start, end in spans]
            # An event that was still open at the end has no end of its own.
            ends = np.where(rows["end"], rows["end"], last).clip(rows["start"], last)
            labels = [self._labels[each] for each in rows["label"].tolist()]
            columns = (
                rows["id"].tolist(),
                [kind for kind, _ in labels],
                [name for _, name in labels],
                itertools.repeat(thread),
                rows["start"].tolist(),
                ends.tolist(),
                rows["parent"].tolist(),
                rows["forward"].tolist(),
                [self._stacks[each] for each in rows["site"].tolist()],
                raw,
            )
            return map(_make_event, zip(*columns))
        return ()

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
            yield from map(tuple, reversed(stack))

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
        if report.binding is None or not self.capture.last_pairs:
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
        flat = self._log.allocations[:] if self.capture.memory else []
        found = map(Allocation, flat[::3], flat[1::3], flat[2::3])
        return [each for each in found if first <= each.time <= last]
