"""Put into words what forced each barrier, why it compiled, and why its kernels end."""

from __future__ import annotations

import copy
import linecache
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rushlight._insight.collector import BARRIER, NODE, OP, Capture
from rushlight._insight.timeline import Event, Frame, Timeline
from rushlight._runtime import describing, misses, observers
from rushlight._runtime.observers import Report


class Source(NamedTuple):
    """The user's op that a recorded call is part of."""

    op: str
    frame: Frame | None  # None if it was recorded before the block.

    @property
    def place(self) -> str:
        if self.frame is None:
            return "before the block"
        return f"{os.path.basename(self.frame.file)}:{self.frame.line}"

    def __str__(self) -> str:
        return f"{self.op} ({self.place})"


class Kernel(NamedTuple):
    kind: str
    ops: tuple[Source, ...]
    stores: tuple[tuple[Source, str], ...]  # Each result that goes to memory, and why.


@dataclass
class Barrier:
    """Every run of one plan from one line. The ops' lines are those of the first run."""

    cause: str
    function: str
    frame: Frame
    count: int
    miss: str = ""  # Why it was compiled, if it was.
    missed_at: Source | None = None
    kernels: list[Kernel] = field(default_factory=list)
    has_plan: bool = True
    stopped: bool = False  # Whether a check failed, so that not all of its kernels ran.


class Explanation:
    """What ``explain`` yields. It can be printed inside the block too."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    @property
    def barriers(self) -> list[Barrier]:
        capture = copy.copy(self._capture)
        capture.end = capture.end or time.time_ns()
        return _Reader(capture).barriers()

    def __str__(self) -> str:
        return "\n".join(_lines(self.barriers))

    __repr__ = __str__


class _Reader:
    def __init__(self, capture: Capture) -> None:
        self.timeline = Timeline(capture)
        self.reports = dict(x for thread in list(capture.log.threads) for x in list(thread.reports))
        self.events: dict[int, Event] = {}

    def barriers(self) -> list[Barrier]:
        runs: dict[object, list[Event]] = {}
        found = (x for x in self.timeline.events() if x.kind == BARRIER and x.id in self.reports)
        for event in sorted(found, key=lambda each: each.start):
            report = self.reports[event.id]
            plan = report.binding and report.binding.plan
            key = plan, report.cause, event.name, event.stack[0], all(report.ticks)
            runs.setdefault(key, []).append(event)
        firsts = [each[0] for each in runs.values()]
        self._load({at for x in firsts for at in (x.parent, *self.reports[x.id].origins)})
        return [self._barrier(each[0], len(each)) for each in runs.values()]

    def _load(self, wanted: set[int]) -> None:
        """Keep these events, their parents, and the parents' forward ops, of maybe millions."""
        for _ in range(3):
            found = {each.id: each for each in self.timeline.events() if each.id in wanted}
            self.events |= found
            wanted = {at for x in found.values() for at in (x.parent, x.forward) if at}
            wanted -= self.events.keys()
            if not wanted:
                return

    def _barrier(self, event: Event, count: int) -> Barrier:
        report = self.reports[event.id]
        function = "fork" if report.cause == observers.FORK else self._function(event)
        barrier = Barrier(report.cause, function, event.stack[0], count)
        if report.binding is None:
            barrier.has_plan = False
            return barrier
        recipe, sources = report.binding.plan.recipe, self._sources(report)
        barrier.stopped = not all(report.ticks)
        if report.compiled:
            barrier.miss, at = misses.explain_miss(recipe, report.earlier)
            barrier.missed_at = None if at is None else sources[at]
        for info in describing.kernels_of(recipe, report.binding.integers):
            ops = dict.fromkeys(sources[at] for at in info.shares)
            stores = dict.fromkeys((sources[at], why) for at, why in info.boundaries)
            barrier.kernels.append(Kernel(info.kind, tuple(ops), tuple(stores)))
        return barrier

    def _function(self, barrier: Event) -> str:
        """An op, a module or a range that the same line opened has a better name than a frame."""
        parent = self.events.get(barrier.parent)
        if parent is None or parent.stack[0] != barrier.stack[0]:
            return re.sub(r"^_(\w+)_method$", r"\1", barrier.name)
        return parent.name

    def _sources(self, report: Report) -> list[Source]:
        pairs = zip(report.calls, report.origins)
        return [self._source(call.formula.name, origin) for call, origin in pairs]

    def _source(self, formula: str, origin: int) -> Source:
        event = self.events.get(origin)
        if event is None:
            return Source(formula, None)
        node = self.events.get(event.parent, event) if event.kind == OP else event
        if node.kind == NODE and node.stack[0] == event.stack[0]:
            forward = self.events.get(node.forward)
            if forward is None:
                return Source(node.name, node.stack[0])
            return Source(f"{forward.name}'s backward", forward.stack[0])
        return Source(event.name if event.kind == OP else formula, event.stack[0])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _lines(barriers: list[Barrier]) -> Iterator[str]:
    runs, compiles = sum(x.count for x in barriers), sum(bool(x.miss) for x in barriers)
    launches = sum(x.count * len(x.kernels) for x in barriers if not x.stopped)
    totals = _counted(runs, "barrier"), _counted(compiles, "compile"), _counted(launches, "kernel")
    yield "{}, {}, {} run".format(*totals)
    if not barriers:
        yield "No recorded work ran: any ops ran at once on NumPy, or are still pending."
    shown: set[Kernel] = set()
    for number, barrier in enumerate(barriers, 1):
        yield ""
        yield from _heading(number, barrier)
        counts = Counter(each for each in barrier.kernels if each not in shown)
        for kernel, count in counts.items():
            yield from _kernel_lines(kernel, count)
        if repeated := len(barrier.kernels) - counts.total():
            yield f"  {_counted(repeated, 'kernel')} as above"
        shown.update(counts)


def _heading(number: int, barrier: Barrier) -> Iterator[str]:
    file, line, _ = barrier.frame
    times = f", {barrier.count} times" if barrier.count > 1 else ""
    yield f"Barrier {number}{times}: {barrier.cause}, in {barrier.function} at {file}:{line}"
    if text := linecache.getline(file, line).strip():
        yield f"  > {text}"
    if not barrier.has_plan:
        yield "  Ran op by op on NumPy, since an earlier op or the compiler had failed"
    elif not barrier.miss:
        yield "  Reused a plan"
    else:
        where = f", at {barrier.missed_at}" if barrier.missed_at else ""
        yield f"  Compiled{' once' * (barrier.count > 1)}{where}: {barrier.miss}"
    if barrier.stopped:
        yield "  A check failed, so the plan stopped and NumPy ran the ops one by one"


def _kernel_lines(kernel: Kernel, count: int) -> Iterator[str]:
    yield f"  {_counted(count, f'{kernel.kind} kernel')}: {_by_line(kernel.ops)}"
    for reason in dict.fromkeys(why for _, why in kernel.stores):
        stored = tuple(source for source, why in kernel.stores if why == reason)
        yield f"      stores {_by_line(stored)}: {reason}"


def _by_line(sources: tuple[Source, ...]) -> str:
    names: dict[str, list[str]] = {}
    for each in sources:
        names.setdefault(each.place, []).append(each.op)
    return "; ".join(f"{', '.join(ops)} ({place})" for place, ops in names.items())
