"""A profile's events, and their averages. Times are in microseconds.

An event's CPU time is what it cost, whenever that was paid: an op's includes its share of the
kernels that it was fused into, and the barrier that ran those kernels leaves them out.
"""

from __future__ import annotations

import enum
import json
import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._insight import chrome
from rushlight.autograd import _profiler_table
from rushlight.autograd._profiler_table import time_text

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval", "Kernel"]

_STACK_METRICS = ("self_cpu_time_total", "self_cuda_time_total", "self_xpu_time_total")


class DeviceType(enum.Enum):
    CPU = 0
    CUDA = 1
    XPU = 12
    MPS = 13


@dataclass
class Interval:
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class Kernel(NamedTuple):
    """An event's share of one run of a kernel."""

    name: str
    device: int
    duration: float


@dataclass(eq=False, repr=False, kw_only=True)
class _Costs:
    """What an average adds up. Only ``cpu_time_total`` and ``cpu_memory_usage`` count children."""

    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    self_recording_time_total: float = 0.0
    self_compiling_time_total: float = 0.0
    self_running_time_total: float = 0.0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    flops: int = 0
    count: int = 0

    # A GPU's kernels are counted with the times above, so these stay at zero.
    device_type, device_index, use_device, node_id = DeviceType.CPU, -1, None, -1
    device_time = device_time_total = self_device_time_total = 0
    cuda_time = cuda_time_total = self_cuda_time_total = 0
    device_memory_usage = self_device_memory_usage = self_cuda_memory_usage = 0
    device_time_str = device_time_total_str = self_device_time_total_str = time_text(0)
    is_async = is_remote = is_legacy = False
    overload_name = ""

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / self.count if self.count else 0.0

    @property
    def cpu_time_str(self) -> str:
        return time_text(self.cpu_time)

    @property
    def cpu_time_total_str(self) -> str:
        return time_text(self.cpu_time_total)

    @property
    def self_cpu_time_total_str(self) -> str:
        return time_text(self.self_cpu_time_total)


@dataclass(eq=False, repr=False, kw_only=True)
class FunctionEvent(_Costs):
    """One op, backward step, range, module or barrier.

    ``time_range`` is when the call happened, from the profile's start. Its kernels may run later.
    """

    id: int
    name: str
    trace_name: str
    thread: int
    time_range: Interval
    count: int = 1
    cpu_parent: FunctionEvent | None = None
    cpu_children: list[FunctionEvent] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    stack: list[str] = field(default_factory=list)  # Innermost first.
    input_shapes: list[list[int]] = field(default_factory=list)
    structured_input_shapes: list[Any] = field(default_factory=list)  # With those in lists.
    structured_input_strides: list[Any] = field(default_factory=list)
    input_dtypes: list[str] = field(default_factory=list)
    concrete_inputs: list[Any] = field(default_factory=list)
    sequence_nr: int = -1  # The same for an op and for the backward steps that differentiate it.
    fwd_thread: int = 0
    scope: int = 0
    activity_type: str = "cpu_op"
    is_user_annotation: bool = False
    is_python_function: bool = False

    @property
    def key(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return (
            f"<FunctionEvent id={self.id} name={self.name} cpu_time={self.cpu_time_str} "
            f"start_us={self.time_range.start} end_us={self.time_range.end} "
            f"cpu_children={[each.id for each in self.cpu_children]} thread={self.thread} "
            f"input_shapes={self.input_shapes} cpu_memory_usage={self.cpu_memory_usage}>"
        )


@dataclass(eq=False, repr=False, kw_only=True)
class FunctionEventAvg(_Costs):
    """The totals of several events. Its relatives are those of the first."""

    key: str | None = None
    input_shapes: Any = ""
    stack: list[str] = field(default_factory=list)
    cpu_parent: FunctionEvent | None = None
    cpu_children: list[FunctionEvent] = field(default_factory=list)
    scope: int = 0
    is_user_annotation: bool = False

    def add(self, other: FunctionEvent | FunctionEventAvg) -> FunctionEventAvg:
        if self.key is None:
            self.key, self.scope = other.key, other.scope
            self.cpu_parent, self.cpu_children = other.cpu_parent, other.cpu_children
            self.is_user_annotation = other.is_user_annotation
        for name in _Costs.__annotations__:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    __iadd__ = add

    def __repr__(self) -> str:
        return (
            f"<FunctionEventAvg key={self.key} self_cpu_time={self.self_cpu_time_total_str} "
            f"cpu_time={self.cpu_time_str} input_shapes={self.input_shapes} "
            f"cpu_memory_usage={self.cpu_memory_usage}>"
        )


class EventList(list[Any]):
    """Events, or averages of them. It prints as a table."""

    def __init__(self, events: Iterable[Any] = (), *, profile_memory: bool = False) -> None:
        super().__init__(events)
        self._profile_memory = profile_memory

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        return sum(each.self_cpu_time_total for each in self)

    def key_averages(
        self,
        group_by_input_shapes: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """Total the events of each name. Ops have no overloads, so those split no group."""
        groups: dict[tuple[object, ...], FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else ""
            stack = event.stack[:group_by_stack_n]
            key = (event.key, event.is_user_annotation, str(shapes), *stack)
            if key not in groups:
                groups[key] = FunctionEventAvg(input_shapes=shapes, stack=stack)
            groups[key].add(event)
        return EventList(groups.values(), profile_memory=self._profile_memory)

    def total_average(self) -> FunctionEventAvg:
        total = FunctionEventAvg(key="Total")
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """Return a row for each event, largest first by the attribute named ``sort_by``.

        A negative ``row_limit`` shows them all.
        """
        if not self:
            return ""
        shown = [each for each in self if not top_level_events_only or each.cpu_parent is None]
        if sort_by is not None:
            attribute = re.sub("cuda|xpu", "device", sort_by)
            shown.sort(key=operator.attrgetter(attribute), reverse=True)
        shown = shown if row_limit < 0 else shown[:row_limit]
        widths = _profiler_table.Widths(
            max_src_column_width, max_name_column_width, max_shapes_column_width
        )
        return _profiler_table.render(self, shown, header, self._profile_memory, widths, time_unit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write these events alone. A profile's own method adds inputs, kernels and memory."""
        records = (
            {"ph": "X", "cat": x.activity_type, "name": x.trace_name, "pid": os.getpid()}
            | {"tid": x.thread, "ts": x.time_range.start, "dur": x.time_range.elapsed_us()}
            for x in self
        )
        chrome.write(path, {}, map(json.dumps, records))

    def supported_export_stacks_metrics(self) -> list[str]:
        return list(_STACK_METRICS)

    def export_stacks(self, path: str | os.PathLike[str], metric: str) -> None:
        """Write folded stacks for a flame graph: frames joined by semicolons, then microseconds."""
        if metric not in _STACK_METRICS:
            raise ValueError(f"metric must be one of {', '.join(_STACK_METRICS)}; got {metric!r}")
        totals: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for event in self:
            if event.stack and metric == "self_cpu_time_total":
                totals[*event.stack[::-1], event.key] += event.self_cpu_time_total
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            for frames, spent in totals.items():
                folded = ";".join(re.sub(r"[\s;]", "_", each) for each in frames)
                file.write(f"{folded} {round(spent)}\n" if round(spent) else "")
