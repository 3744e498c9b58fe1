"""Assertions that cost a profile some data, and never the user's run."""

from __future__ import annotations

import warnings

_RAISES_BY_DEFAULT = False
_MOST_WARNINGS = 100  # A message may hold a size or an address, and so differ each time.
_raises: bool | None = None
_warned: set[str] = set()


def soft_assert(condition: object, message: str) -> bool:
    """Return the truth of ``condition``. A failure warns, once for each message, or raises."""
    if condition:
        return True
    if _RAISES_BY_DEFAULT if _raises is None else _raises:
        raise AssertionError(f"rushlight's profiler: {message}")
    if message not in _warned and len(_warned) < _MOST_WARNINGS:
        _warned.add(message)
        warnings.warn(f"rushlight's profiler lost some data: {message}", RuntimeWarning, 2)
    return False


def set_raises(raises: bool | None) -> None:
    """Have failures raise, or warn. None goes back to the default, which is to warn."""
    global _raises
    _raises = raises
