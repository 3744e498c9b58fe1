"""Each thread's mode and its list of recorded, not yet computed, values."""

from __future__ import annotations

import os
import threading

from rushlight._core.graph import Value

MODES = ("auto", "eager", "compiled")


def checked_mode(mode: str, source: str) -> str:
    if mode not in MODES:
        raise ValueError(f"{source} must be one of {', '.join(MODES)}; got {mode!r}")
    return mode


_default_mode = checked_mode(os.environ.get("RUSHLIGHT_MODE") or "auto", "RUSHLIGHT_MODE")


class Queue:
    """One thread's pending values, in program order. Only that thread appends to it."""

    __slots__ = ("values", "mode", "fresh_bytes", "has_checks", "thread")

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.mode = _default_mode
        self.fresh_bytes = 0  # Host data made since the last barrier, which values may be pinning.
        self.has_checks = False  # Whether some pending value can fail.
        self.thread = threading.current_thread()


# A queue outlives its thread until its work has run, since other threads may hold the results.
queues: list[Queue] = []


class _Local(threading.local):
    def __init__(self) -> None:
        self.queue = Queue()
        queues.append(self.queue)


local = _Local()
