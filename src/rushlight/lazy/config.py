"""Switches for finding out whether the compiler is at fault."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from rushlight._core import counters, interception
from rushlight._ops.forms import Op
from rushlight._ops.table import OPS
from rushlight._runtime import pending

__all__ = ["get_force_fallback", "set_force_fallback", "set_reuse_ir"]

_forced = ""


def get_force_fallback() -> str:
    """Return what ``set_force_fallback`` was last given."""
    return _forced


def set_force_fallback(configval: str) -> None:
    """Have one op, named as in ``"aten::sub"``, run on NumPy in every thread. ``""`` means none."""
    global _forced
    if not isinstance(configval, str):
        raise TypeError(f"set_force_fallback: expected a string, not {type(configval).__name__}")
    if configval and not any(configval == f"aten::{op.label}" for op in OPS.values()):
        message = f"set_force_fallback: no op is called {configval!r}; names look like 'aten::sub'"
        warnings.warn(message, stacklevel=2)
    if bool(configval) != bool(_forced):
        (interception.ops.add if configval else interception.ops.remove)(_fall_back)
    _forced = configval


def _fall_back(op: Op, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not op.is_public or _forced != f"aten::{op.label}":
        return proceed(*args, **kwargs)
    counters.count_fallback(op.label)
    queue = pending.local.queue
    before = queue.mode
    try:
        queue.mode = "eager"
        return proceed(*args, **kwargs)
    finally:
        queue.mode = before


def set_reuse_ir(val: bool) -> None:
    """Accept PyTorch's switch, which changes only speed there. Calls are always reused here."""
