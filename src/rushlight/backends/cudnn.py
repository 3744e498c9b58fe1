"""Switches for cuDNN. ``benchmark`` and those for recurrent layers change nothing."""

import contextlib
import sys
import types
from typing import Any

from rushlight._backends.cuda import driver, settings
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
settings.cudnn = sys.modules[__name__]


def is_available() -> bool:
    """Return whether cuDNN can be used."""
    return driver.probe()[0] > 0


def version() -> int | None:
    """Return cuDNN's version, or None without it."""
    from rushlight._backends.cuda import cudnn

    return cudnn.frontend().backend_version() if is_available() else None


def flags(
    enabled: bool = False, benchmark: bool = False, **others: Any
) -> contextlib.AbstractContextManager[None]:
    """Set switches for the length of a ``with`` block."""
    return _switches.changed(globals(), enabled=enabled, benchmark=benchmark, **others)
