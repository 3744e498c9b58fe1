"""Charge a timeline's time to the ops, lines, modules and kernels that caused it.

Each nanosecond is charged once. A kernel's time goes to the calls that it does work for, by their
shares. A barrier's time in the compiler is split evenly among its kernels, and then in the same
way. What remains of a barrier, such as finding a plan and buffers, is charged to ``BARRIER_OP`` at
the line that forced it. An op that recorded nothing did its work at once, so its time is running.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeVar

from rushlight._core.layout import Layout
from rushlight._insight.collector import BARRIER, MODULE, NODE, OP
from rushlight._insight.timeline import Barrier, Event, Frame, KernelRun, Timeline

K = TypeVar("K")

BARRIER_OP = "(barrier)"
# What a backward pass does to a step's results, to fit and sum them. It counts as the step's work.
_BETWEEN_STEPS = ("sum_to_size", "to", "add")
_BATCH = 256
_MOST_NAMES = 4  # Of ops, in the name of a kernel.


class Place(NamedTuple):
    """Where work came from. Backward work has the op, module and line that it differentiates."""

    op: str  # For work outside any op, as in an optimizer: the name of its range, module or node.
    module: str  # The innermost module's path, or "".
    line: Frame | None
    backward: bool = False

    @property
    def label(self) -> str:
        return f"{self.op}.backward" if self.backward else self.op


UNKNOWN = Place("(unprofiled)", "", None)  # For work that was recorded before the capture began.


class Share(NamedTuple):
    event: int  # The event that recorded the calls. It may be outside the capture, or 0.
    place: Place
    fraction: float


@dataclass(frozen=True)
class Kernel:
    """One run of a kernel."""

    name: str  # Such as "linear+gelu".
    barrier: int  # The id of its barrier's event.
    run: KernelRun  # Its start, end and ``info``.
    shares: list[Share]  # In program order. The fractions add up to 1.


@dataclass(slots=True)
class Totals:
    """Times are in nanoseconds."""

    recording: float = 0
    compiling: float = 0
    running: float = 0
    other: float = 0  # Python between the ops of a module or range. It is no part of ``time``.
    calls: int = 0  # Of ops and backward steps; by kernel, its runs.
    flops: float = 0  # In kernels only, as is ``nbytes``.
    nbytes: float = 0
    unused: int = 0  # Recorded calls that never ran, because nothing used their results.

    @property
    def time(self) -> float:
        return self.recording + self.compiling + self.running

    def add(self, more: Totals) -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(self, each.name) + getattr(more, each.name))


class Accounts:
    """Each part is worked out on first use. No object is kept for each event."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    def walk(self) -> Iterator[list[Event]]:
        """Yield the events in batches, placing them on the way, which saves decoding them twice."""
        contexts, events = _Contexts(), self.timeline.events()
        while batch := list(itertools.islice(events, _BATCH)):
            contexts.extend(batch)
            yield batch
        self._contexts = contexts

    def place_of(self, event: int) -> Place:
        first, found = self._contexts.first, self._contexts.found
        return found[event - first].place if 0 <= event - first < len(found) else UNKNOWN

    def place_of_call(self, barrier: Barrier, call: int) -> Place:
        """Return where the call at a position in a barrier's report came from."""
        return self.place_of(barrier.report.origins[call])

    @functools.cached_property
    def _contexts(self) -> _Contexts:
        contexts = _Contexts()
        contexts.extend(self.timeline.events())
        return contexts

    @functools.cached_property
    def kernels(self) -> list[Kernel]:
        """Every run of a kernel, in order of time."""
        return [x for barrier in self.timeline.barriers.values() for x in self.kernels_of(barrier)]

    def kernels_of(self, barrier: Barrier) -> list[Kernel]:
        return [self._kernel(barrier, run) for run in barrier.kernels]

    def _kernel(self, barrier: Barrier, run: KernelRun) -> Kernel:
        shares = self._shares(barrier, run.info.shares.items())
        return Kernel(_kernel_name(shares), barrier.event, run, shares)

    def _shares(self, barrier: Barrier, parts: Iterable[tuple[int, float]]) -> list[Share]:
        fractions: defaultdict[int, float] = defaultdict(float)
        for call, fraction in parts:
            fractions[barrier.report.origins[call]] += fraction
        return [Share(event, self.place_of(event), part) for event, part in fractions.items()]

    def running(self, barrier: Barrier) -> list[tuple[str, int, list[Share]]]:
        """Return the name, time and shares of each piece of a barrier's work."""
        report = barrier.report
        if report.binding is None:  # NumPy ran the calls, and they were not timed one by one.
            even = [(at, 1 / len(report.calls)) for at in range(len(report.calls))]
            spent = report.end - report.start - barrier.compiling
            return [("(NumPy)", spent, self._shares(barrier, even))]
        return [(x.name, x.run.end - x.run.start, x.shares) for x in self.kernels_of(barrier)]

    @functools.cached_property
    def by_place(self) -> dict[Place, Totals]:
        totals: defaultdict[Place, Totals] = defaultdict(Totals)
        self._charge_events(totals)
        for barrier in self.timeline.barriers.values():
            self._charge_barrier(barrier, totals)
        return dict(totals)

    @functools.cached_property
    def recorders(self) -> set[int]:
        """The events that recorded a call which some barrier of the capture took."""
        return {x for each in self.timeline.barriers.values() for x in each.report.origins}

    def _charge_events(self, totals: defaultdict[Place, Totals]) -> None:
        for event, spent in self.timeline.own_times():
            place = self.place_of(event.id)
            account = totals[place]
            account.calls += event.kind == NODE or (event.kind == OP and not place.backward)
            if event.kind in (BARRIER, NODE) or event.id in self.recorders:
                account.recording += spent
            elif event.kind == OP:
                account.running += spent
            else:
                account.other += spent

    def _charge_barrier(self, barrier: Barrier, totals: defaultdict[Place, Totals]) -> None:
        own, kernels = totals[self.place_of(barrier.event)], self.kernels_of(barrier)
        for _, spent, shares in self.running(barrier):
            for _, place, fraction in shares:
                totals[place].running += spent * fraction
                own.recording -= spent * fraction
        own.recording = max(own.recording - barrier.compiling, 0)
        own.compiling += 0 if kernels else barrier.compiling
        for kernel in kernels:
            for _, place, fraction in kernel.shares:
                totals[place].compiling += barrier.compiling / len(kernels) * fraction
                totals[place].flops += kernel.run.info.flops * fraction
                totals[place].nbytes += kernel.run.info.nbytes * fraction
        for call in unused_calls(barrier):
            totals[self.place_of_call(barrier, call)].unused += 1

    def by(self, key: Callable[[Place], K]) -> dict[K, Totals]:
        """Return totals for any grouping of places, the costliest first."""
        found: defaultdict[K, Totals] = defaultdict(Totals)
        for place, totals in self.by_place.items():
            found[key(place)].add(totals)
        return dict(sorted(found.items(), key=lambda pair: -pair[1].time))

    def by_op(self) -> dict[str, Totals]:
        return self.by(lambda place: place.label)

    def by_line(self) -> dict[Frame | None, Totals]:
        return self.by(lambda place: place.line)

    def by_module(self) -> dict[str, Totals]:
        """A module's totals leave out its children's."""
        return self.by(lambda place: place.module)

    def total(self) -> Totals:
        return self.by(lambda _: None).get(None, Totals())


class _Context(NamedTuple):
    place: Place
    pass_line: Frame | None = None  # Inside a backward step: the line that started the pass.


_OUTSIDE = _Context(UNKNOWN)


class _Contexts:
    """A context for each id from the first event's. Like events share one."""

    def __init__(self) -> None:
        self.first = 0
        self.found: list[_Context] = []
        self._known: dict[tuple[object, ...], _Context] = {}
        self._last_steps: dict[int, Event] = {}  # By thread.

    def extend(self, events: Iterable[Event]) -> None:
        first, found, known = self.first, self.found, self._known
        for event in events:
            own, kind, name, thread, _, _, parent, forward, stack, _ = event
            if not first:
                first = self.first = own
            if kind == NODE:
                self._last_steps[thread] = event
            elif name in _BETWEEN_STEPS and (step := self._last_steps.get(thread)):
                parent = step.id if stack is step.stack and parent == step.parent else parent
            if own < first:  # A finalizer's ops came between its id and its record.
                continue
            while len(found) <= own - first:
                found.append(_OUTSIDE)
            outer = found[parent - first] if parent >= first else _OUTSIDE
            source = found[forward - first] if forward >= first else _OUTSIDE
            key = kind, name, id(stack), id(outer), id(source)
            found[own - first] = known.get(key) or known.setdefault(
                key, _context(event, outer, source.place)
            )


def _context(event: Event, outer: _Context, forward: Place) -> _Context:
    around, line = outer.place, event.stack[0]
    if event.kind == NODE:
        place = Place(event.name, around.module, line) if forward is UNKNOWN else forward
        return _Context(place._replace(backward=True), line)
    # On any other line it is the user's own code, such as a hook or a checkpointed block.
    is_derivative = line == outer.pass_line and event.kind != MODULE
    if event.kind == BARRIER:
        return _Context(Place(BARRIER_OP, around.module, around.line if is_derivative else line))
    if is_derivative:
        return outer
    module = event.name if event.kind == MODULE else around.module
    return _Context(Place(event.name, module, line, around.backward), outer.pass_line)


def _kernel_name(shares: list[Share]) -> str:
    """Name the ops in program order, or if there are many, those with most of the time."""
    weights: Counter[str] = Counter()
    for _, place, fraction in shares:
        weights[place.label] += fraction  # type: ignore[assignment]
    heaviest = dict(weights.most_common(_MOST_NAMES))
    names = [name for name in weights if name in heaviest]
    if len(weights) > len(names):
        names.append(f"{len(weights) - len(names)} more")
    return "+".join(names)


def unused_calls(barrier: Barrier) -> list[int]:
    """Return the positions of the calls that no stored result and no check depends on."""
    if barrier.report.binding is None:
        return []
    recording = barrier.report.binding.plan.recipe.recording
    needed = {*recording.kept, *(call for run in barrier.kernels for call in run.info.shares)}
    sources = reversed(recording.wiring)
    for at, call in reversed(list(enumerate(recording.calls))):
        read = [next(sources)] if call.target is not None else []
        if call.covers:
            read.clear()  # Nothing of the old value is left.
        read += [next(sources) for each in call.operands if isinstance(each, Layout)]
        if at in needed:
            needed.update(read)
    return [at for at in range(len(recording.calls)) if at not in needed]
