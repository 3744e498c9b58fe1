"""Switches for oneDNN. They can be set and read, and change nothing: rushlight does not use it."""

import contextlib
from typing import Any

from rushlight.backends import _switches

__all__ = ["deterministic", "enabled", "flags", "is_available"]

enabled = True
deterministic = False


def is_available() -> bool:
    """Return whether oneDNN can be used."""
    return False


def flags(enabled: bool = False, **others: Any) -> contextlib.AbstractContextManager[None]:
    """Set switches for the length of a ``with`` block."""
    return _switches.changed(globals(), enabled=enabled, **others)
