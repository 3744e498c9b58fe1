"""Control over when and how recorded work runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rushlight._runtime import barrier as _barrier
from rushlight._runtime import pending as _pending
from rushlight.lazy import metrics

if TYPE_CHECKING:
    from rushlight._insight.explaining import Explanation

__all__ = ["current_mode", "explain", "mark_step", "metrics", "mode"]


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


@contextlib.contextmanager
def explain() -> Iterator[Explanation]:
    """Yield a report to print: what forced each barrier, why it compiled, and why its kernels end.

    It covers every thread, and adds no barrier: work that is still pending at the end is left out.
    """
    from rushlight._insight import collector, explaining  # Brings in the compiler.

    capture = collector.Capture().begin()
    try:
        yield explaining.Explanation(capture)
    finally:
        capture.finish(flush=False)
