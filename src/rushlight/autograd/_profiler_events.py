"""Turn a timeline into a tree of ``FunctionEvent``, in which each microsecond is counted once."""

from __future__ import annotations

import itertools
import time
import warnings

from rushlight._insight import arguments, chrome
from rushlight._insight.accounting import Accounts
from rushlight._insight.collector import BARRIER, MODULE, NODE, OP, RANGE
from rushlight._insight.inputs import TensorInput
from rushlight._insight.timeline import Barrier, Event, Timeline
from rushlight.autograd.profiler_util import FunctionEvent, Interval, Kernel

_SCOPES = {NODE: 1, RANGE: 7}  # PyTorch's numbers for these.
_STEP = "ProfilerStep"


class Builder:
    """Times are measured from ``zero``. Modules get events only if asked for, as in PyTorch."""

    def __init__(self, timeline: Timeline, zero: int, modules: bool, flops: bool) -> None:
        self.timeline, self.accounts = timeline, Accounts(timeline)
        self.zero, self.modules, self.flops = zero, modules, flops
        self.made: dict[int, FunctionEvent] = {}
        self.raw: dict[int, Event] = {}
        self.extra_ids = itertools.count(-1, -1)  # For events that the timeline does not have.

    def build(self, deadline: float) -> list[FunctionEvent]:
        timed = []
        for pair in self.timeline.own_times():
            if time.monotonic() > deadline:
                warnings.warn("post_processing_timeout_s passed: events are missing", stacklevel=2)
                break
            timed.append(pair)
        for event, spent in sorted(timed):
            self._add(event, spent / 1000)
        for barrier in self.timeline.barriers.values():
            if barrier.event in self.made:
                self._share_out(barrier, self.made[barrier.event])
        self._add_memory()
        for each in reversed(self.made.values()):  # Children come after their parents.
            each.cpu_time_total += each.self_cpu_time_total
            each.cpu_memory_usage += each.self_cpu_memory_usage
            if each.cpu_parent is not None:
                each.cpu_parent.cpu_time_total += each.cpu_time_total
                each.cpu_parent.cpu_memory_usage += each.cpu_memory_usage
        return sorted(self.made.values(), key=lambda each: each.time_range.start)

    def _new(
        self, own: int, name: str, thread: int, start: int, end: int, parent: FunctionEvent | None
    ) -> FunctionEvent:
        span = Interval((start - self.zero) / 1000, (end - self.zero) / 1000)
        made = FunctionEvent(id=own, name=name, trace_name=name, thread=thread, time_range=span)
        self.made[own], made.cpu_parent = made, parent
        if parent is not None:
            parent.cpu_children.append(made)
        return made

    def _parent_of(self, event: Event) -> FunctionEvent | None:
        outer = self.raw.get(event.parent)
        while outer is not None and (outer.id not in self.made or outer.end < event.end):
            outer = self.raw.get(outer.parent)
        return None if outer is None else self.made[outer.id]

    def _add(self, event: Event, spent: float) -> None:
        self.raw[event.id], parent = event, self._parent_of(event)
        records = event.id in self.accounts.recorders
        if event.kind == MODULE and not (self.modules or records):
            if parent is not None:
                parent.self_cpu_time_total += spent
            return
        name = chrome.event_name(event.kind, event.name)
        made = self._new(event.id, name, event.thread, event.start, event.end, parent)
        if name.startswith(_STEP + "#"):
            made.name = _STEP + "*"
        made.scope, made.activity_type = _SCOPES.get(event.kind, 0), chrome.CATEGORIES[event.kind]
        made.is_user_annotation, made.is_python_function = event.kind == RANGE, event.kind == MODULE
        made.self_cpu_time_total = spent
        if records or event.kind in (NODE, BARRIER):
            made.self_recording_time_total = spent
        elif event.kind == OP:
            made.self_running_time_total = spent
        if forward := self.made.get(event.forward):
            made.sequence_nr = forward.sequence_nr = forward.id
            made.fwd_thread = forward.thread
        if self.timeline.capture.stacks:
            made.stack = list(forward.stack) if forward else self._stack(event, parent)
        if event.raw_inputs:
            self._add_inputs(event, made)

    def _stack(self, event: Event, parent: FunctionEvent | None) -> list[str]:
        """The ops of a backward step have its stack, which is the forward op's."""
        if parent is not None and self.raw[parent.id].stack is event.stack:
            return list(parent.stack)
        return [chrome.frame_name(each) for each in event.stack]

    def _add_inputs(self, event: Event, made: FunctionEvent) -> None:
        inputs = event.inputs
        made.input_shapes = [list(x.sizes) if type(x) is TensorInput else [] for x in inputs]
        made.structured_input_shapes = [arguments.sizes(x) for x in inputs]
        made.structured_input_strides = [arguments.strides(x) for x in inputs]
        made.input_dtypes = [arguments.type_name(x) for x in inputs]
        made.concrete_inputs = [arguments.concrete(x) for x in inputs]
        made.flops = arguments.flops(event.name, inputs) if self.flops else 0

    def _share_out(self, barrier: Barrier, own: FunctionEvent) -> None:
        """Move a barrier's time to those who caused it. Work from before the profile stays."""
        if barrier.compiling:
            times = barrier.report.start, barrier.report.planned
            made = self._new(next(self.extra_ids), chrome.COMPILE_NAME, own.thread, *times, own)
            made.activity_type, made.stack = "compile", list(own.stack)
            made.self_cpu_time_total = made.self_compiling_time_total = barrier.compiling / 1000
            _relieve(own, made.self_cpu_time_total)
        for name, spent, shares in self.accounts.running(barrier):
            for event, _, fraction in shares:
                part, owner = spent * fraction / 1000, self.made.get(event, own)
                _relieve(own, part)
                owner.self_cpu_time_total += part
                owner.self_running_time_total += part
                owner.kernels.append(Kernel(name, -1, part))

    def _add_memory(self) -> None:
        """Memory counts for the op whose result it holds. Each release is an event of its own."""
        for at, nbytes, event in self.timeline.allocations:
            owner = self.made.get(event) if nbytes > 0 else None
            if owner is None:
                owner = self._new(next(self.extra_ids), "[memory]", 0, at, at, None)
                owner.activity_type = "cpu_instant_event"
            owner.self_cpu_memory_usage += nbytes


def _relieve(barrier: FunctionEvent, spent: float) -> None:
    spent = min(spent, barrier.self_recording_time_total)  # Rounding must not go below zero.
    barrier.self_recording_time_total -= spent
    barrier.self_cpu_time_total = max(barrier.self_cpu_time_total - spent, 0.0)
