"""Record what a program does, as cheaply as possible. ``timeline`` makes sense of it afterwards.

Captures that overlap share one log, so that each op is recorded once.
"""

from __future__ import annotations

import array
import contextlib
import itertools
import os
import signal
import struct
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from rushlight._core import errors, interception
from rushlight._core.graph import Value
from rushlight._insight import clock
from rushlight._insight.blocks import AppendOnlyList
from rushlight._insight.inputs import codec
from rushlight._insight.soft import soft_assert
from rushlight._names.use import tensors_in
from rushlight._runtime import barrier, observers, pending
from rushlight._runtime.observers import Report
from rushlight._tensor import tape
from rushlight._tensor.tape import GradFn, Grads
from rushlight._tensor.tensor import Tensor

# Kinds of event.
OP, NODE, MODULE, RANGE, BARRIER = "op", "backward", "module", "range", "barrier"
# An event's record starts with these, and its inputs follow. Only a node has a forward op.
HEADER_FIELDS = dict(zip(("end", "start", "id", "parent", "forward", "label", "site"), "qqqqqII"))
HEADER = struct.Struct("<" + "".join(HEADER_FIELDS.values()))
_END = struct.Struct("<q")
_LEAST_GAP = 2_000_000  # Between the two calibrations of the clock, in nanoseconds.
_ids = itertools.count(1)  # Never reused, since values and nodes outlive a log.
_now = time.time_ns


class _Numbered(dict[Any, int]):
    """Gives each key a number, from 0 in order of first use."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, next(self._numbers))


class ThreadLog:
    """What one thread has done. Only that thread writes here."""

    def __init__(self) -> None:
        self.id, self.name = threading.get_native_id(), threading.current_thread().name
        self.events = AppendOnlyList()
        self.reports: list[tuple[int, Report]] = []  # With the id of the barrier's event.
        self.queue = pending.local.queue
        self.inside_op = False
        # The frame that runs the innermost module, node or range, and its site. A search for the
        # user's line that gets this far has its answer.
        self.anchor = (0, 0)
        self.closed_early: dict[int, int] = {}  # Ranges that ended before a child: their parents.
        self.paths: dict[int, str] = {}  # Of the modules under the outermost that is running.


Opened = tuple[ThreadLog, memoryview, int, int, int]  # With the event's record, id, parent, site.


class _Local(threading.local):
    def __init__(self, threads: list[ThreadLog]) -> None:
        self.thread = ThreadLog()
        threads.append(self.thread)


class Log:
    def __init__(self) -> None:
        self.threads: list[ThreadLog] = []
        self.labels = _Numbered()  # An op's entry, or (kind, name).
        self.sites: dict[int, list[tuple[CodeType, int]]] = {}  # Users' frames, innermost first.
        self.allocations = array.array("q")  # The fields of each ``timeline.Allocation``, flat.
        self.first_pairs: list[clock.Pair] = []
        self.shapes = self.stacks = self.memory = False
        self.captures: list[Capture] = []
        self._lines: dict[tuple[int, ...], int] = {}  # The number of each site.
        self._site_numbers = itertools.count()
        self._local = _Local(self.threads)
        self._live: dict[int, weakref.ref[Any]] = {}  # By the id of an array that is counted.

    def _site(self, thread: ThreadLog, frame: Any) -> int:
        """``errors.user_frame`` would not stop at the anchor, and every op pays for the walk."""
        anchor, site = thread.anchor
        while (code := frame.f_code).co_filename.startswith(errors.PACKAGE):
            if id(frame) == anchor:
                return site
            if (outer := frame.f_back) is None:
                break
            frame = outer
        known = None if self.stacks else self._lines.get((id(code), frame.f_lasti))
        return self._stack_site(frame) if known is None else known

    def _stack_site(self, frame: Any) -> int:
        places = [(frame.f_code, frame.f_lasti)]
        while self.stacks and (frame := frame.f_back) is not None:
            if not frame.f_code.co_filename.startswith(errors.PACKAGE):
                places.append((frame.f_code, frame.f_lasti))
        # By id, since code is slow to hash, and the same code in two files compares equal.
        key = tuple([each for code, offset in places for each in (id(code), offset)])
        if key not in self._lines:
            number = next(self._site_numbers)
            self.sites[number] = places
            self._lines[key] = number
        return self._lines[key]

    def open(self, kind: str, name: str, forward: int = 0) -> Opened | None:
        """Start an event that is not an op's, and return what ``close`` needs."""
        try:
            thread = self._local.thread
            site = self._site(thread, sys._getframe(2))
            parent, own = thread.queue.origin, next(_ids)
            header = HEADER.pack(0, _now(), own, parent, forward, self.labels[kind, name], site)
            record = thread.events.append(header)
        except Exception as error:
            lost(error)
            return None
        thread.queue.origin = own
        return thread, record, own, parent, site

    def on_op(self, op: Any, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """``open`` and ``close`` are spelled out here, because every op pays."""
        record = None
        try:
            thread = self._local.thread
            if not thread.inside_op:
                queue, own = thread.queue, next(_ids)
                parent, site = queue.origin, self._site(thread, sys._getframe(2))
                given = _in_order(op, args, kwargs) if kwargs and self.shapes else args
                inputs = codec.encode(given) if self.shapes else b""
                older = _owners_in(args) if self.memory else None
                first_node = next(tape.orders)
                header = HEADER.pack(0, _now(), own, parent, 0, self.labels[op], site)
                record = thread.events.append(header + inputs)
        except Exception as error:
            lost(error)
        if record is None:
            return proceed(*args, **kwargs)
        try:
            thread.inside_op, queue.origin = True, own
            result = proceed(*args, **kwargs)
        finally:
            thread.inside_op, queue.origin = False, parent
            try:
                _END.pack_into(record, 0, _now())
            except Exception as error:
                lost(error)
        try:
            nodes_made = next(tape.orders) - first_node - 1
            if older is None and nodes_made == 1 and type(result) is Tensor and result._grad_fn:
                result._grad_fn.event = result._grad_fn.event or own  # The usual case.
            elif older is not None or nodes_made:
                self._after_op(own, first_node, tensors_in([result]) or tensors_in(args[:1]), older)
        except Exception as error:
            lost(error)
        return result

    def _after_op(
        self, event: int, first_node: int, results: list[Any], older: set[int] | None
    ) -> None:
        for node in tape.nodes_since(first_node, results):
            node.event = event
        if older is not None:
            for each in results:
                if id(_owner(each._storage.value)) not in older:  # Else it is a view, or a clone.
                    self._count(each._storage.value, event)

    def on_node(self, node: GradFn, proceed: Callable[[Grads], Grads], grads: Grads) -> Grads:
        return _inside(self.open(NODE, node.name(), node.event), proceed, (grads,))

    def on_module(self, module: Any, proceed: Callable[..., Any], /, *args: Any) -> Any:
        opened, outer = None, {}
        try:
            thread = self._local.thread
            outer = paths = thread.paths
            if id(module) not in outer:
                named = module.named_modules(prefix=type(module).__name__)
                paths = {id(each): path for path, each in named} | outer
            if opened := self.open(MODULE, paths.get(id(module), type(module).__name__)):
                thread.paths = paths
        except Exception as error:
            lost(error)
        try:
            return _inside(opened, proceed, args)
        finally:
            if opened:
                thread.paths = outer

    def on_range(self, name: str, proceed: Callable[..., Any], /, *args: Any) -> Any:
        return _inside(self.open(RANGE, name), proceed, args)

    def on_barrier(self, report: Report, stored: dict[int, Value]) -> None:
        with guarded():
            thread, own, entry = self._local.thread, next(_ids), _entry_point()
            label, site = self.labels[BARRIER, entry.f_code.co_name], self._site(thread, entry)
            times = report.end, report.start
            thread.events.append(HEADER.pack(*times, own, thread.queue.origin, 0, label, site))
            thread.reports.append((own, report))
            if report.binding is not None and not self.first_pairs:
                self.first_pairs = clock.measure_pairs()
            if self.memory:
                reused = report.binding.plan.reused_inputs if report.binding else ()
                for (at, value), slot in itertools.zip_longest(stored.items(), reused):
                    if slot is None:
                        self._count(value, report.origins[at])

    def _count(self, value: Value, event: int) -> None:
        """Note a value's memory once, although several values may use it one after another."""
        owner, nbytes = _owner(value), value.layout.nbytes
        if owner is None or (key := id(owner)) in self._live:
            return
        allocations, live = self.allocations, self._live

        def freed(_: object) -> None:
            live.pop(key, None)
            with guarded():
                allocations.extend((_now(), -nbytes, event))

        live[key] = weakref.ref(owner, freed)
        allocations.extend((_now(), nbytes, event))

    def _hooks(self) -> list[tuple[interception.Chain, Callable[..., Any]]]:
        return [
            (interception.ops, self.on_op),
            (interception.nodes, self.on_node),
            (interception.modules, self.on_module),
            (interception.ranges, self.on_range),
        ]

    def attach(self) -> None:
        for chain, hook in self._hooks():
            chain.add(hook)
        observers.listeners.append(self.on_barrier)

    def detach(self) -> None:
        for chain, hook in self._hooks():
            chain.remove(hook)
        observers.listeners.remove(self.on_barrier)
        self._live.clear()


def _inside(opened: Opened | None, proceed: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if opened is None:
        return proceed(*args)
    thread, outer = opened[0], opened[0].anchor
    try:
        thread.anchor = id(sys._getframe()), opened[-1]
        return proceed(*args)
    finally:
        thread.anchor = outer
        close(opened)


def close(opened: Opened | None) -> None:
    """End an event. Users' ranges may end in any order."""
    if opened is None:
        return
    thread, record, own, parent, _ = opened
    if thread.queue.origin == own:
        while parent in thread.closed_early:
            parent = thread.closed_early.pop(parent)
        thread.queue.origin = parent
    else:
        thread.closed_early[own] = parent
    try:
        _END.pack_into(record, 0, _now())
    except Exception as error:
        lost(error)


def _in_order(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Put arguments that were given by name at their parameters' positions."""
    rest = {name: op.defaults.get(name) for name in op.parameters[len(args) :]}
    return (*args, *(rest | kwargs).values())


def _owner(value: Value) -> Any:
    return value.lease or value.resident or value.data


def _owners_in(args: tuple[Any, ...]) -> set[int]:
    """Ids only, since a reference to a value would change what is stored."""
    return {id(_owner(each._storage.value)) for each in tensors_in(args)}


def _entry_point() -> FrameType:
    """Return the frame of the library's function that the user's code is inside."""
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and frame.f_back.f_code.co_filename.startswith(errors.PACKAGE):
        frame = frame.f_back
    return frame


def lost(error: Exception) -> None:
    """Turn a fault of the profiler's own into a soft assertion."""
    handlers = [getattr(signal.getsignal(x), "__code__", None) for x in signal.valid_signals()]
    if any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__)):
        raise error  # It is the program's own, such as a timeout, and merely landed here.
    soft_assert(False, repr(error))


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        lost(error)


@dataclass(eq=False)
class Capture:
    """A stretch of a log. Times are nanoseconds of Unix time."""

    shapes: bool = False
    stacks: bool = False
    memory: bool = False
    log: Log = field(init=False)
    start: int = 0
    end: int = 0
    last_pairs: list[clock.Pair] = field(default_factory=list)

    def begin(self) -> Capture:
        global current
        with _lock:
            if current is None:
                current = Log()
                current.attach()
            self.log = current
            with guarded():
                self.start = _now()
            self.log.captures.append(self)
            self._update_options()
        return self

    def finish(self, flush: bool = True) -> None:
        """With ``flush``, pending work runs first, so that its kernels are in the capture."""
        global current
        try:
            if flush:
                barrier.flush()
        finally:
            with _lock:
                if self in self.log.captures:  # In a forked child it is not.
                    self.log.captures.remove(self)
                    self._update_options()
                if not self.log.captures and current is self.log:
                    self.log.detach()
                    current = None
            with guarded():
                self.end = _now()
                if self.log.first_pairs:
                    time.sleep(max(self.log.first_pairs[-1].wall + _LEAST_GAP - _now(), 0) / 1e9)
                    self.last_pairs = clock.measure_pairs()

    def _update_options(self) -> None:
        for name in ("shapes", "stacks", "memory"):
            setattr(self.log, name, any(getattr(each, name) for each in self.log.captures))


_lock = threading.RLock()
current: Log | None = None


def _stop_in_child() -> None:
    """Nobody would read a worker's events, and they would grow without end."""
    global current, _lock
    _lock = threading.RLock()
    if current is not None:
        current.detach()
        current.captures.clear()
        current = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)
