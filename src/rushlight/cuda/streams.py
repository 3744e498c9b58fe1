"""Streams and events. A GPU runs all work in the program's order, which every wait then follows."""

from __future__ import annotations

import contextlib
from typing import Any

from rushlight._core import devices
from rushlight._runtime import barrier
from rushlight.cuda import _choosing

__all__ = ["Event", "Stream"]


def synchronize(device: Any = None) -> None:
    """Run pending work, and wait until the GPU has finished it."""
    _choosing.require("synchronize")
    barrier.flush()
    _choosing.gpu("synchronize", device).stream.synchronize()


class Event:
    """A point in a GPU's work. Recording one is a barrier."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        _choosing.require("Event", RuntimeError)
        if interprocess:
            raise NotImplementedError("cuda.Event: events cannot be shared between processes")
        self._is_timed = enable_timing
        self._event: Any = None
        self.device: devices.device | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark the point that the program has reached."""
        barrier.flush()
        self.device = _choosing.named(stream and stream.device)
        with barrier.lock:  # Another thread may be capturing the stream.
            gpu = _choosing.gpu("Event", self.device)
            self._event = gpu.event()
            self._event.record(gpu.stream)

    def query(self) -> bool:
        """Return whether the GPU has passed the point."""
        return self._event is None or self._event.done

    def synchronize(self) -> None:
        """Wait until the GPU has passed the point."""
        if self._event is not None:
            self._event.synchronize()

    def wait(self, stream: Stream | None = None) -> None:
        """Do nothing: later work follows the point in any case."""

    def elapsed_time(self, end_event: Event) -> float:
        """Return the milliseconds from this point to another."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: both events must be made with enable_timing=True")
        if self._event is None or end_event._event is None:
            raise ValueError("elapsed_time: both events must have been recorded")
        return _choosing.gpu("Event", self.device).milliseconds(self._event, end_event._event)


class Stream(contextlib.nullcontext[Any]):
    """Every stream of a GPU is its one stream, so work on several does not overlap."""

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        _choosing.require("Stream", RuntimeError)
        super().__init__(self)
        self.device = _choosing.named(device)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.device)

    def synchronize(self) -> None:
        """Wait for all of the GPU's work."""
        synchronize(self.device)

    def query(self) -> bool:
        """Return whether the GPU has finished all of its work."""
        return self.record_event().query()

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, a new one by default, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Do nothing: later work follows earlier work in any case."""

    def wait_stream(self, stream: Stream) -> None:
        """Do nothing, as ``wait_event`` does."""


def current_stream(device: Any = None) -> Stream:
    """Return the GPU's stream."""
    _choosing.require("current_stream")
    return Stream(device)


default_stream = current_stream


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[None]:
    """Return a context that changes nothing, since all streams are one."""
    return contextlib.nullcontext()
