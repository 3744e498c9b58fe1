"""Control over when and how recorded work runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rushlight._runtime import barrier as _barrier
from rushlight._runtime import pending as _pending
from rushlight.lazy import metrics

__all__ = ["current_mode", "mark_step", "metrics", "mode"]


def mark_step() -> None:
    """Run all of the calling thread's pending work."""
    _barrier.flush()


def current_mode() -> str:
    """Return the calling thread's mode: ``"auto"``, ``"eager"`` or ``"compiled"``."""
    return _pending.local.queue.mode


@contextlib.contextmanager
def mode(name: str) -> Iterator[None]:
    """Choose how the calling thread's ops run, in place of ``RUSHLIGHT_MODE``.

    ``"eager"`` runs every op at once on NumPy, ``"compiled"`` records and compiles everything,
    and ``"auto"`` runs small ops on known data at once and compiles the rest.
    """
    queue = _pending.local.queue
    before, queue.mode = queue.mode, _pending.checked_mode(name, "the mode")
    try:
        yield
    finally:
        queue.mode = before
