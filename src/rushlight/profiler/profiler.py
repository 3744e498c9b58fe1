"""A profiler that follows a schedule of steps."""

from __future__ import annotations

import enum
import json
import os
import platform
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from rushlight._backends.cuda import driver
from rushlight.autograd import profiler as older
from rushlight.autograd.profiler import ProfilerActivity, record_function
from rushlight.autograd.profiler_util import EventList

__all__ = [
    "ProfilerAction",
    "profile",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerAction(enum.Enum):
    """What to do during a step. Collecting needs no warm-up, so ``WARMUP`` is like ``NONE``."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if driver.probe()[0] else [])}


def schedule(
    *,
    wait: int,
    warmup: int,
    active: int,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    """Return each step's action: after ``skip_first`` steps, cycles of wait, warm-up and active.

    A ``repeat`` of 0 never ends. With ``skip_first_wait`` the first cycle does not wait.
    """
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError(
            f"schedule: active must be positive and no count negative; got {wait=}, {warmup=}, "
            f"{active=}, {repeat=}, {skip_first=}"
        )
    if not warmup:
        warnings.warn("with no warmup steps, the profile may include compiling", stacklevel=2)
    length = wait + warmup + active

    def action(step: int) -> ProfilerAction:
        if step < 0:
            raise AssertionError(f"a step's number cannot be negative; got {step}")
        cycle, at = divmod(step - skip_first + (wait if skip_first_wait else 0), length)
        if step < skip_first or 0 < repeat <= cycle or at < wait:
            return ProfilerAction.NONE
        if at < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if at < length - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str],
    worker_name: str | None = None,
    use_gzip: bool = False,
    use_python_export: bool = False,
) -> Callable[[profile], None]:
    """Return an ``on_trace_ready`` that writes each trace to a new file in a folder."""

    def handler(finished: profile) -> None:
        try:
            os.makedirs(dir_name, exist_ok=True)
        except OSError as error:
            raise RuntimeError(f"cannot make the folder {dir_name} for traces: {error}") from error
        worker = worker_name or f"{platform.node()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' if use_gzip else ''}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return handler


class profile:
    """Record every thread's ops, and the kernels that they become.

    With a ``schedule``, call ``step`` after each step; ``on_trace_ready`` gets this object at the
    end of each active window. A window's end runs pending work, and nothing else is a barrier.
    """

    def __init__(
        self,
        *,
        activities: Iterable[Any] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        execution_trace_observer: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        post_processing_timeout_s: float | None = None,
    ) -> None:
        if execution_trace_observer is not None:
            raise NotImplementedError("the profiler does not support execution_trace_observer")
        self.activities, filters = _read_activities(activities, use_cuda)
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.record_steps, self.on_trace_ready = schedule is not None, on_trace_ready
        self.record_shapes, self.profile_memory = record_shapes, profile_memory
        self.with_stack, self.with_flops, self.with_modules = with_stack, with_flops, with_modules
        self.acc_events = acc_events
        self.step_num = 0
        self.current_action = self.schedule(0)
        self.profiler: older.profile | None = None  # Until a window or its warm-up has begun.
        has_gpu = ProfilerActivity.CUDA in self.activities & supported_activities()
        self._recorder = older.profile(
            use_cuda=has_gpu,
            use_cpu=ProfilerActivity.CPU in self.activities,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
            with_modules=with_modules,
            experimental_config=experimental_config,
            acc_events=acc_events,
            custom_trace_id_callback=custom_trace_id_callback,
            post_processing_timeout_s=post_processing_timeout_s,
            activity_filters=filters,
        )
        self._is_started = False
        self._step_range: record_function | None = None

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, kind: object = None, *exception: object) -> None:
        self._is_started = False
        self._end_window(kind)

    def start(self) -> None:
        if self._is_started:
            raise RuntimeError("this profiler is running already; nest a second one instead")
        self._is_started = True
        self._begin_step()

    def stop(self) -> None:
        if not self._is_started and self.profiler is None:
            raise AssertionError("the profiler cannot stop before it has started")
        self.__exit__()

    def step(self) -> None:
        """Say that the next step begins."""
        ended, self.step_num = self.current_action, self.step_num + 1
        self.current_action = self.schedule(self.step_num)
        try:
            if ended is ProfilerAction.RECORD_AND_SAVE:
                self._end_window()
            elif self._recorder.entered and self.current_action not in _RECORDING:
                warnings.warn("the schedule ended a window without RECORD_AND_SAVE", stacklevel=2)
                self._end_window(save=False)
        finally:
            self._end_step()
            if self._is_started:
                self._begin_step()

    def _begin_step(self) -> None:
        if self.current_action is not ProfilerAction.NONE:
            self.profiler = self._recorder
        if self.current_action in _RECORDING and not self._recorder.entered:
            self._recorder.__enter__()
        if self.record_steps:
            self._step_range = record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def _end_step(self) -> None:
        step_range, self._step_range = self._step_range, None
        if step_range is not None:
            step_range.__exit__()

    def _end_window(self, exception: object = None, save: bool = True) -> None:
        was_recording = self._recorder.entered
        try:
            self._recorder.__exit__(exception)  # Its last barrier belongs to the last step.
        finally:
            self._end_step()
            if was_recording and save and self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def toggle_collection_dynamic(self, enable: bool, activities: Iterable[Any]) -> None:
        """Pause or resume collecting, within a window."""
        self._recorder.toggle_collection_dynamic(enable, activities)

    def _results(self) -> older.profile:
        if self.profiler is None:
            raise AssertionError("the profiler has no results: it has not reached an active step")
        return self.profiler

    def events(self) -> EventList:
        """Return the latest window's events, or with ``acc_events`` those of all windows."""
        return self._results().function_events

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """Total the events by name, and optionally by shapes and by their innermost frames."""
        return self._results().key_averages(
            group_by_input_shape, group_by_stack_n, group_by_overload_name
        )

    def export_chrome_trace(
        self, path: str | os.PathLike[str], use_python_export: bool = False
    ) -> None:
        """Write the latest window for Perfetto. A name that ends in .gz is compressed."""
        self._results().export_chrome_trace(path)

    def export_stacks(
        self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total"
    ) -> None:
        """Write folded stacks for a flame graph. This needs ``with_stack``."""
        self._results().export_stacks(path, metric)

    def export_memory_timeline(self, path: str, device: str | None = None) -> NoReturn:
        raise NotImplementedError(
            "export_memory_timeline is not supported; `rushlight profile` charts memory over time"
        )

    def add_metadata(self, key: str, value: str) -> None:
        """Add a string to the top level of each trace that is written from now on."""
        self.add_metadata_json(key, json.dumps(value))

    def add_metadata_json(self, key: str, value: str) -> None:
        self._recorder._metadata[key] = json.loads(value)

    preset_metadata_json = add_metadata_json

    def set_custom_trace_id_callback(self, callback: Callable[[], str]) -> None:
        self._recorder.custom_trace_id_callback = callback

    def get_trace_id(self) -> str | None:
        return self._recorder.trace_id or None


def _read_activities(
    given: Iterable[Any] | None, use_cuda: bool | None
) -> tuple[set[ProfilerActivity], dict[ProfilerActivity, Any]]:
    """Return the activities, and the filters of those that were given in dictionaries."""
    listed = list(supported_activities() if given is None else given)
    filters = {key: value for x in listed if isinstance(x, dict) for key, value in x.items()}
    activities = {*filters, *(each for each in listed if not isinstance(each, dict))}
    if use_cuda:
        activities.add(ProfilerActivity.CUDA)
    for each in activities - supported_activities():
        if not isinstance(each, ProfilerActivity):
            raise AssertionError(f"activities must be members of ProfilerActivity; got {each!r}")
        warnings.warn(f"{each.name} is not available, so it will not be profiled", stacklevel=3)
    return activities, filters
