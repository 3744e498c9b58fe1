"""Find where a program's time and memory go. Profiling does not change what is fused."""

from rushlight.autograd.profiler import (
    ProfilerActivity,
    _ExperimentalConfig,
    kineto_available,
    record_function,
)
from rushlight.autograd.profiler_util import DeviceType
from rushlight.profiler.profiler import (
    ProfilerAction,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
