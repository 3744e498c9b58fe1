"""Put work off until the step ends, so that logging a loss does not cut the step in two."""

from __future__ import annotations

import atexit
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["add_step_closure", "run_step_closures"]

_MOST_BEHIND = 100  # Past this many, a step waits for the background thread.

_queued: deque[tuple[Callable[[], object], bool]] = deque()
_started: deque[Any] = deque()  # The futures of those in the background, oldest first.


def add_step_closure(
    closure: Callable[..., object], args: Iterable[Any] = (), run_async: bool = False
) -> None:
    """Call ``closure(*args)`` after the next ``mark_step``.

    With ``run_async`` it runs on a background thread, and a later ``mark_step`` raises its error.
    """
    _queued.append((functools.partial(closure, *args), run_async))


def run_step_closures() -> None:
    """Run the closures in the order they were added. After an error, the rest stay queued."""
    _collect()
    for _ in range(len(_queued)):  # One that a closure adds is for the next step.
        try:
            closure, run_async = _queued.popleft()
        except IndexError:  # Another thread, or a step inside a closure, has run the rest.
            return
        if run_async:
            _started.append(_background().submit(closure))
        else:
            closure()


def _collect() -> None:
    while _started and (_started[0].done() or len(_started) > _MOST_BEHIND):
        if (error := _started.popleft().exception()) is not None:
            raise RuntimeError(f"a step closure failed in the background: {error!r}") from error


@functools.cache
def _background() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    atexit.register(_collect)  # The last step's error has no later step to raise it.
    return ThreadPoolExecutor(1, "step closures")


def _forget_in_child() -> None:
    _queued.clear()
    _started.clear()
    _background.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
