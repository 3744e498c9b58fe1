"""The threads on which the scheduler runs: started on first need, and new after a fork."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
import threading
from typing import Any

import numpy as np

from rushlight._backends.cpu import buffers, scheduler
from rushlight._backends.cpu.host import host
from rushlight._backends.threads import get_num_threads


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _yield_function() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


def _held_lock() -> int:
    """Return a new lock, already acquired. It is never freed: there is one for each worker."""
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
    return lock


class _Pool:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.native = scheduler.native()  # Before a worker could race to compile its own copy.
        memory, self.address = buffers.aligned(
            8 * (scheduler.FIRST_THREAD + threads * scheduler.LINE)
        )
        self.state = memory.view(np.int64)
        self.state[:] = 0
        self.state[scheduler.THREADS] = threads
        # About a tenth of a second on x86. Arm's counters run at 24 to 1,000 MHz.
        self.state[scheduler.SLICE] = 2**28 if host().is_x86 else 2**23
        self.state[scheduler.YIELD] = _address(_yield_function())
        self.state[scheduler.ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock)
        self.state[scheduler.RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        self.scratch = [buffers.aligned(scheduler.SCRATCH_BYTES) for _ in range(threads)]
        self.workers: list[threading.Thread] = []

    def start_workers(self) -> None:
        while (me := len(self.workers) + 1) < self.threads and not self.state[scheduler.STOP]:
            self.state[scheduler.FIRST_THREAD + me * scheduler.LINE + scheduler.LOCK] = _held_lock()
            thread = threading.Thread(None, self._serve, "rushlight worker", (me,), daemon=True)
            self.workers.append(thread)  # First, so that no two can get one number.
            with contextlib.suppress(RuntimeError):  # No more threads: the others do its share.
                thread.start()

    def _serve(self, me: int) -> None:
        self.native.serve(self.address, me, self.scratch[me][1])

    def stop(self) -> None:
        """End the workers. The pool can still run programs, on the calling thread."""
        self.native.stop(self.address)
        for thread in self.workers:
            if thread.is_alive():
                thread.join()


_pool: _Pool | None = None


def run(program: bytes, table: bytes, parallel: bool, status: Any, ticks: Any = None) -> None:
    """Run a program to its end or to a failed check. Only one may run at a time.

    If an interrupt leaves ``is_paused(status)``, calling this again runs the rest.
    An array given as ``ticks`` gets the cycle counter before the first step, and after each.
    """
    global _pool
    if _pool is None or _pool.threads != get_num_threads():
        _stop_pool()
        _pool = _Pool(get_num_threads())
    pool = _pool
    if parallel:
        pool.start_workers()
    outcome = ctypes.addressof(status), ticks and ticks.buffer_info()[0]
    pool.native.run(pool.address, program, table, pool.scratch[0][1], *outcome)
    while is_paused(status):
        pool.native.run(pool.address, program, table, pool.scratch[0][1], *outcome)


def is_paused(status: Any) -> bool:
    return status.value > scheduler.STOPPED


@atexit.register
def _stop_pool() -> None:
    if _pool is not None:
        _pool.stop()


def _forget_pool() -> None:
    global _pool
    _pool = None  # A forked child has none of its threads.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)
