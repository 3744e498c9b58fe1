"""The older profiler, which ``rushlight.profiler`` drives, and named ranges."""

from __future__ import annotations

import enum
import functools
import math
import os
import time
import uuid
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rushlight._backends.cuda import driver
from rushlight._insight import chrome, collector
from rushlight._insight.timeline import Timeline
from rushlight.autograd._profiler_events import Builder
from rushlight.autograd.profiler_util import EventList, FunctionEvent, FunctionEventAvg

__all__ = ["EventList", "FunctionEvent", "emit_itt", "emit_nvtx", "profile", "record_function"]

F = TypeVar("F", bound=Callable[..., Any])


class ProfilerActivity(enum.Enum):
    CPU = 0
    XPU = 1
    CUDA = 2
    HPU = 3
    MTIA = 4
    PrivateUse1 = 5


def kineto_available() -> bool:
    """Return True: scripts ask this before they use ``rushlight.profiler``."""
    return True


class _ExperimentalConfig:
    """Takes the two options that are always in effect, and refuses to turn on any other."""

    def __init__(
        self, *, verbose: bool = False, profile_all_threads: bool = False, **others: Any
    ) -> None:
        if wanted := [name for name, value in others.items() if value]:
            raise NotImplementedError(f"the profiler does not support {', '.join(wanted)}")


class record_function:
    """Name a stretch of work, as a context manager or a decorator. It is never a barrier."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function: name must be a str, not {type(name).__name__}")
        self.name, self.args = name, args
        self._opened: list[collector.Opened | None] = []

    def __enter__(self) -> record_function:
        log = collector.current
        self._opened.append(None if log is None else log.open(collector.RANGE, self.name))
        return self

    def __exit__(self, *exception: object) -> None:
        if self._opened and (opened := self._opened.pop()):
            collector.close(opened)

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def recorded(*args: Any, **kwargs: Any) -> Any:
            if (log := collector.current) is None:
                return function(*args, **kwargs)
            return log.on_range(self.name, functools.partial(function, *args, **kwargs))

        return cast(F, recorded)


class profile:
    """Record what every thread does inside the block. Its end runs this thread's pending work."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        experimental_config: _ExperimentalConfig | None = None,
        acc_events: bool = False,
        custom_trace_id_callback: Callable[[], str] | None = None,
        post_processing_timeout_s: float | None = None,
        activity_filters: dict[ProfilerActivity, Any] | None = None,
    ) -> None:
        if enabled:
            _check_devices("cuda" if use_cuda else use_device, use_cpu)
        if ProfilerActivity.CPU in (activity_filters or {}):
            raise NotImplementedError("the profiler cannot filter the CPU's activities by kind")
        if not isinstance(experimental_config, _ExperimentalConfig | None):
            raise TypeError("experimental_config must be a profiler._ExperimentalConfig")
        self.enabled, self.entered, self.acc_events = enabled, False, acc_events
        self.record_shapes, self.with_flops = record_shapes or with_flops, with_flops
        self.with_stack, self.with_modules = with_stack, with_modules
        self.profile_memory = profile_memory
        self.custom_trace_id_callback = custom_trace_id_callback
        self.post_processing_timeout_s = post_processing_timeout_s
        self.trace_id = ""
        self._metadata: dict[str, Any] = {}
        self._capture: collector.Capture | None = None
        # For each time that it was entered, each stretch for which it was collecting.
        self._runs: list[list[Timeline]] = []
        self._events: EventList | None = None

    def __enter__(self) -> Any:
        if not self.enabled:
            return None
        if self.entered:
            raise RuntimeError("this profiler is running already; nest a second one instead")
        make_id = self.custom_trace_id_callback
        self.trace_id = make_id() if make_id else uuid.uuid4().hex.upper()
        self._runs = [*self._runs, []] if self.acc_events else [[]]
        self.entered, self._events = True, None
        self._resume()
        return self

    def __exit__(self, kind: object = None, *exception: object) -> None:
        self.entered = False
        self._pause(flush=kind is None)  # A pending error must not hide the one being raised.

    def _resume(self) -> None:
        options = self.record_shapes, self.with_stack, self.profile_memory
        self._capture = self._capture or collector.Capture(*options).begin()

    def _pause(self, flush: bool) -> None:
        capture, self._capture = self._capture, None
        if capture is not None:
            try:
                capture.finish(flush)
            finally:
                self._runs[-1].append(Timeline(capture))

    def toggle_collection_dynamic(self, enabled: bool, activities: Any) -> None:
        """Pause or resume collecting. Neither is a barrier."""
        if self.entered and ProfilerActivity.CPU in activities:
            self._resume() if enabled else self._pause(flush=False)

    def _check_finished(self) -> None:
        if self.entered:
            raise RuntimeError("the profiler is still running: read its results after it stops")

    @property
    def function_events(self) -> EventList:
        self._check_finished()
        if self._events is None:
            timelines = [each for run in self._runs for each in run]
            limit = self.post_processing_timeout_s
            deadline = math.inf if limit is None else time.monotonic() + limit
            options = self.with_modules or self.with_stack, self.with_flops
            events = EventList(profile_memory=self.profile_memory)
            for each in timelines:
                with collector.guarded():
                    events += Builder(each, timelines[0].capture.start, *options).build(deadline)
            self._events = events
        return self._events

    @property
    def self_cpu_time_total(self) -> float:
        return self.function_events.self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        """Return ``EventList.table`` of every event."""
        return self.function_events.table(*args, **kwargs)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        return self.function_events.key_averages(
            group_by_input_shape, group_by_stack_n, group_by_overload_name
        )

    def total_average(self) -> FunctionEventAvg:
        return self.function_events.total_average()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the latest run for Perfetto. A name that ends in .gz is compressed."""
        self._check_finished()
        options = ("record_shapes", "profile_memory", "with_stack", "with_flops", "with_modules")
        fields = {"trace_id": self.trace_id} | {x: 1 for x in options if getattr(self, x)}
        chrome.export(path, self._runs[-1] if self._runs else [], fields | self._metadata)

    def export_stacks(
        self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total"
    ) -> None:
        if not self.with_stack:
            raise AssertionError("export_stacks needs a profile made with with_stack=True")
        self.function_events.export_stacks(path, metric)

    def __repr__(self) -> str:
        is_done = self._runs and not self.entered
        return repr(self.function_events) if is_done else "<unfinished autograd.profiler.profile>"

    def __str__(self) -> str:
        return self.table() if self._runs and not self.entered else repr(self)


def _check_devices(device: str | None, use_cpu: bool) -> None:
    if device == "cuda" and driver.probe()[0]:
        return  # Kernels are timed wherever they run.
    if device not in (None, "cpu"):
        name = str(device).upper()
        warnings.warn(f"{name} is not available, so it will not be profiled", stacklevel=3)
    if not use_cpu:
        raise AssertionError("the profiler has no activities to record: only the CPU is available")


class _ForAnotherTool:
    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        if self.enabled:
            raise NotImplementedError(f"{type(self).__name__} is not supported; use profile")

    def __exit__(self, *exception: object) -> None:
        pass


class emit_nvtx(_ForAnotherTool):
    """Raises unless it is disabled: there are no ranges for NVIDIA's tools."""


class emit_itt(_ForAnotherTool):
    """Raises unless it is disabled: there are no ranges for Intel's tools."""
