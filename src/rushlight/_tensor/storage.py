"""A storage: the memory that a tensor and its views share, as a pointer to its current value."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._backends import reference
from rushlight._backends.cuda import memory
from rushlight._core import refcounts
from rushlight._core.graph import SMALL, Call, Value
from rushlight._core.layout import Layout
from rushlight._runtime import barrier, observers, recording
from rushlight._runtime.pending import local

# Who else can see the memory: nobody; NumPy arrays, for as long as they live; anyone, for good.
PRIVATE, EXPORTED, PINNED = range(3)
# Nobody, but it is a file's. Ops on it are lazy; copies are made at once, to outlast the file.
MAPPED = -1


class Storage:
    __slots__ = ("value", "version", "sharing")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.version = 0
        self.sharing = PRIVATE

    def is_shared(self) -> bool:
        """Whether outsiders can still see this memory, which rules out being lazy about it."""
        if self.sharing == EXPORTED and refcounts.is_private([self.value.data]):
            is_mapped = type(getattr(self.value.data, "base", None)) is refcounts.PrivateMap
            self.sharing = MAPPED if is_mapped else PRIVATE
        return self.sharing > PRIVATE

    def read(self, layout: Layout) -> np.ndarray:
        """Return a view of the current contents, to be used at once and not written."""
        value = self.value
        if value.data is None:
            barrier.compute(value, observers.READ)
            if value.data is None and value.layout.numel > SMALL and layout.numel:
                with barrier.lock:
                    return memory.part_of(value, layout)
            barrier.realize(value)
        return reference.view(value, layout)

    def export(self, layout: Layout, sharing: int) -> np.ndarray:
        """Return an array that stays linked to this storage in both directions."""
        if layout.device._is_gpu:
            raise NotImplementedError(
                f"the memory of a tensor on {layout.device} cannot be shared, and has no lasting "
                "address; call cpu() first"
            )
        with barrier.lock:
            self._make_exclusive()
            self.sharing = max(self.sharing, sharing)
            return reference.view(self.value, layout).view()

    def _make_exclusive(self) -> None:
        barrier.realize(self.value, observers.SHARED)
        if self.sharing <= PRIVATE and not self._may_overwrite():
            barrier.flush(observers.SHARED)  # Pending readers must not see what outsiders write.
            if not self._may_overwrite():
                self.value = reference.copy_of(self.value)
        if self.value.lease is not None:
            self.value.lease.cancel()

    def write(self, call: Call, source: Any) -> None:
        """Replace ``call.target`` by ``source``, a storage or a number. Needs the barrier lock."""
        if call.hollow:
            return
        if self.sharing and self.is_shared():
            self._write_through(call, source)
        elif (call.is_usual and not call.small and local.queue.mode != "eager") or (
            not recording.runs_now(call, self._inputs(source))
        ):
            self.value = recording.enqueue(call, self._inputs(source))
        elif self._may_overwrite():
            reference.write(call, self._inputs(source), self.value)
        elif call.lowered and call.result.numel > SMALL and local.queue.mode == "auto":
            # Pending work may read the old value. A plan can run that first, and avoid a copy.
            self.value = recording.enqueue(call, self._inputs(source))
        else:
            changed = reference.copy_of(self.value)
            reference.write(call, self._inputs(source), changed)
            self.value = changed

    def _inputs(self, source: Any) -> list[Any]:
        """Made afresh for each use: a list kept in a variable would count as a holder."""
        return [source.value if type(source) is Storage else source, self.value]

    def _write_through(self, call: Call, source: Any) -> None:
        assert self.value.data is not None
        if not self.value.data.flags.writeable:
            raise RuntimeError("this tensor shares a read-only array; clone() it before writing")
        if type(source) is Storage:
            barrier.realize(source.value, observers.SHARED)
        reference.write(call, self._inputs(source), self.value)

    def _may_overwrite(self) -> bool:
        """Whether the value, which is known, is this storage's alone."""
        assert self.value.data is not None
        return refcounts.holders([self.value]) == [1] and self.value.data.flags.writeable
