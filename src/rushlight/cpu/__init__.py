"""The CPU, for code that treats every device alike. It has one stream, which is always in order."""

import contextlib
from typing import Any

from rushlight import lazy
from rushlight.cpu import amp

__all__ = [
    "Event",
    "Stream",
    "amp",
    "current_device",
    "current_stream",
    "device_count",
    "is_available",
    "is_initialized",
    "set_device",
    "stream",
    "synchronize",
]


def is_available() -> bool:
    """Return True."""
    return True


def is_initialized() -> bool:
    """Return True."""
    return True


def device_count() -> int:
    """Return 1, however many cores there are."""
    return 1


def current_device() -> str:
    """Return "cpu"."""
    return "cpu"


def set_device(device: Any) -> None:
    """Do nothing, as there is one CPU device."""


def synchronize(device: Any = None) -> None:
    """Run this thread's pending work, so that a timer read next has counted it."""
    lazy.mark_step()


class Stream:
    """An order of work. Program order already satisfies any wait."""

    def __init__(self, priority: int = -1) -> None:
        pass

    def wait_stream(self, stream: Any) -> None:
        pass


class Event:
    """A point in a stream."""

    def record(self, stream: Any = None) -> None:
        pass

    def wait(self, stream: Any = None) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        synchronize()


_stream = Stream()


def current_stream(device: Any = None) -> Stream:
    """Return the one stream."""
    return _stream


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[None]:
    """Return a context that changes nothing."""
    return contextlib.nullcontext()
