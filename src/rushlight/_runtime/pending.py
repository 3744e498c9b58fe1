"""Each thread's mode and its list of recorded, not yet computed, values."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from rushlight._core.devices import CPU
from rushlight._core.graph import Value

MODES = ("auto", "eager", "compiled")


def checked_mode(mode: str, source: str) -> str:
    if mode not in MODES:
        raise ValueError(f"{source} must be one of {', '.join(MODES)}; got {mode!r}")
    return mode


_default_mode = checked_mode(os.environ.get("RUSHLIGHT_MODE") or "auto", "RUSHLIGHT_MODE")


class Queue:
    """One thread's pending values, in program order. Only that thread appends to it."""

    __slots__ = (
        "values",
        "mode",
        "device",
        "fresh_bytes",
        "has_checks",
        "has_watches",
        "error",
        "origin",
        "exporter",
        "_owner",
    )

    def __init__(self, owner: object) -> None:
        self.values: list[Value] = []
        self.mode = _default_mode
        self.device = CPU  # Of all the values.
        self.fresh_bytes = 0  # Host data made since the last barrier, which values may be pinning.
        self.has_checks = False  # Whether some pending value can fail.
        self.has_watches = False  # Whether one can set off a trap's alarm.
        self.error: Exception | None = None  # A failure that this thread has yet to be told of.
        self.origin = 0  # The innermost event that a profiler has open on this thread.
        # While a model is exported, this takes the calls. ``device`` is then one that none has.
        self.exporter: Any = None
        self._owner = weakref.ref(owner)

    @property
    def is_orphan(self) -> bool:
        return self._owner() is None


# An ordered set. A queue outlives its thread until its work has run, since other threads may hold
# the results.
queues: dict[Queue, None] = {}


class _Life:
    """Lives as long as one thread does."""


class _Local(threading.local):
    def __init__(self) -> None:
        for each in list(queues):
            if each.is_orphan and not each.values:
                queues.pop(each, None)
        self.life = _Life()
        self.queue = Queue(self.life)
        queues[self.queue] = None


local = _Local()
