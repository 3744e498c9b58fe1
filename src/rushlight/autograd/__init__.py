"""Reverse-mode differentiation."""

import importlib as _importlib
import typing as _typing

from rushlight._ops.history import backward, grad
from rushlight.autograd import functional, graph
from rushlight.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_multithreading_enabled,
    no_grad,
    set_grad_enabled,
    set_multithreading_enabled,
)
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck
from rushlight.autograd.variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "is_multithreading_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]


def __getattr__(name: str) -> _typing.Any:
    """Import the profiler on first use."""
    if name in ("profiler", "profiler_util"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name in ("DeviceType", "ProfilerActivity", "kineto_available"):
        return getattr(__getattr__("profiler_util" if name == "DeviceType" else "profiler"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
