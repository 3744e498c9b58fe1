"""Counters of what the runtime did. The manual's page on laziness lists them."""

import collections as _collections

from rushlight._core.counters import counts as _counts
from rushlight._ops.table import OPS as _OPS

__all__ = ["counter_names", "counter_value", "metrics_report", "reset"]


def _everything() -> _collections.Counter[str]:
    found = _collections.Counter(dict(_counts))
    for entry in _OPS.values():
        if entry.calls:
            found[f"lazy::{entry.label}"] += entry.calls - entry.fallbacks
    return found


def reset() -> None:
    """Set every counter to zero."""
    _counts.clear()
    for entry in _OPS.values():
        entry.calls = entry.fallbacks = entry.last_fallback = 0


def counter_names() -> list[str]:
    """Return the names of the counters that are not zero."""
    return sorted(+_everything())


def counter_value(name: str) -> int:
    """Return a counter's value, which is zero if nothing has bumped it."""
    return _everything()[name] if name.startswith("lazy::") else _counts.get(name, 0)


def metrics_report() -> str:
    """Return every counter as a line of text."""
    return "".join(f"{name}: {count}\n" for name, count in sorted((+_everything()).items()))
