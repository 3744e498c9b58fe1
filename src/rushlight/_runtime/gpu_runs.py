"""One execution of a plan on a GPU. It has the interface of ``plans.Run``."""

from __future__ import annotations

import array
import ctypes
import time
from typing import Any

from rushlight._backends.cpu.scheduler import native
from rushlight._backends.cuda import driver, memory, running
from rushlight._core import errors
from rushlight._core.counters import counts
from rushlight._runtime import plans
from rushlight._runtime.batches import Batch
from rushlight._runtime.observers import Report


class GpuRun:
    """The host goes on as soon as the work is queued, unless a check's answer is needed."""

    def __init__(self, batch: Batch, report: Report | None) -> None:
        self.batch, self.binding = batch, plans.find_binding(batch, report)
        self._gpu, self.flag = driver.gpu(batch.device), ctypes.c_int64(0)
        self._has_started = self._has_stopped = self._has_ended = False
        self._error: Exception | None = None
        self._results: list[Any] = []
        try:
            self._prepare(report is not None)
        except errors.OutOfMemoryError:
            self._results = []
            running.runner(self._gpu).release_graphs()
            self._prepare(report is not None)

    def _prepare(self, is_timed: bool) -> None:
        batch, binding, gpu = self.batch, self.binding, self._gpu
        inputs = self._inputs = [memory.uploaded(each, gpu) for each in batch.inputs]
        self._results = [
            gpu.allocate(batch.values[at].layout.nbytes) if slot is None else inputs[slot]
            for at, slot in zip(batch.kept, binding.plan.reused_inputs)
        ]
        addresses = [each.ptr for each in (*inputs, *self._results)]

        def pack_table(arena: int) -> bytes:
            return binding.plan.pack_table(*addresses, arena, 0, *batch.scalars)

        sizes = binding.program, binding.arena.nbytes
        self._launches = running.Launches(
            gpu, binding.plan.program, *sizes, addresses, pack_table, is_timed
        )
        gpu.note_peaks()

    def start(self, report: Report | None) -> None:
        counts["KernelLaunch"] += self.binding.plan.kernel_count
        counts["CopyForWrite"] += self.binding.plan.copies
        self._has_started = True
        if report is None:
            return
        report.binding, report.planned = self.binding, time.time_ns()
        report.ticks = array.array("q", bytes(8 + 8 * self.binding.plan.step_count))
        self._gpu.stream.synchronize()
        first, start = native().counter(), time.perf_counter()
        if self.completed:
            times = self._launches.milliseconds()
            rate = (native().counter() - first) / (time.perf_counter() - start) / 1000
            report.ticks = array.array("q", [first + round(each * rate) for each in times])

    @property
    def completed(self) -> bool:
        """Queues whatever an interrupt has left, since half a plan cannot be undone."""
        if self._has_started and not self._has_ended:
            driver.gpu(self.batch.device)
            try:
                self.flag.value, self._has_stopped = self._launches.finish()
            except RuntimeError as error:  # Inputs may be half overwritten.
                self._error = RuntimeError(
                    f"a GPU's work failed, and its results are lost: {error}"
                )
            self._has_ended = True
        return self._has_ended and not self._has_stopped and not self.flag.value

    def commit(self) -> None:
        for at, resident in zip(self.batch.kept, self._results):
            value = self.batch.values[at]
            if self._error is not None:
                value.error = self._error
            elif value.is_pending:
                value.resident = resident
