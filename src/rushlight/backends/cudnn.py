"""Switches for cuDNN. They can be set and read, and do not affect the CPU."""

import contextlib
import types
from typing import Any

from rushlight.backends import _switches

__all__ = [
    "allow_tf32",
    "benchmark",
    "benchmark_limit",
    "conv",
    "deterministic",
    "enabled",
    "flags",
    "fp32_precision",
    "is_available",
    "rnn",
    "version",
]

enabled = True
benchmark = False
deterministic = False
allow_tf32 = True
benchmark_limit: int | None = None
fp32_precision = "none"
conv = types.SimpleNamespace(fp32_precision="tf32")
rnn = types.SimpleNamespace(fp32_precision="tf32")


def is_available() -> bool:
    """Return whether cuDNN can be used."""
    return False


def version() -> int | None:
    """Return cuDNN's version, or None without it."""
    return None


def flags(
    enabled: bool = False, benchmark: bool = False, **others: Any
) -> contextlib.AbstractContextManager[None]:
    """Set switches for the length of a ``with`` block."""
    return _switches.changed(globals(), enabled=enabled, benchmark=benchmark, **others)
