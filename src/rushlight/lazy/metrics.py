"""Counters of what the runtime did. The manual's page on laziness lists them."""

from rushlight._core.counters import counts as _counts

__all__ = ["counter_names", "counter_value", "metrics_report", "reset"]


def reset() -> None:
    """Set every counter to zero."""
    _counts.clear()


def counter_names() -> list[str]:
    """Return the names of the counters that are not zero."""
    return sorted(name for name, count in list(_counts.items()) if count)


def counter_value(name: str) -> int:
    """Return a counter's value, which is zero if nothing has bumped it."""
    return _counts.get(name, 0)


def metrics_report() -> str:
    """Return every counter as a line of text."""
    return "".join(f"{name}: {counter_value(name)}\n" for name in counter_names())
