"""Run pending work.

A barrier can be interrupted between any two lines. Values therefore stay queued until their
results are committed, and committing can be repeated: the next barrier finishes the job.
"""

from __future__ import annotations

import atexit
import copy
import os
import sys
import threading
import time
import warnings
from typing import TYPE_CHECKING, Any

from rushlight._backends.cuda import memory
from rushlight._core import errors
from rushlight._core.counters import counts
from rushlight._core.graph import Value
from rushlight._runtime import observers, pending
from rushlight._runtime.batches import Batch
from rushlight._runtime.observers import Report
from rushlight._runtime.pending import Queue
from rushlight._runtime.recovery import Recovery

if TYPE_CHECKING:
    from rushlight._runtime import gpu_runs, plans

    Run = plans.Run | gpu_runs.GpuRun

lock = threading.RLock()
_unfinished: tuple[Run | Recovery, list[Queue]] | None = None


def realize(value: Value, cause: str = observers.READ) -> None:
    """Make ``value.data`` known, or raise the error that prevents it."""
    compute(value, cause)
    if value.data is None:
        with lock:
            memory.fetch(value)


def compute(value: Value, cause: str) -> None:
    """Like ``realize``, but a GPU's value may stay there."""
    if value.is_pending and pending.local.queue.exporter is not None:
        pending.local.queue.exporter.compute(value, cause)
    elif value.is_pending:
        flush(cause)
        if value.is_pending:  # Another thread recorded it.
            flush(cause, everything=True)
    if value.error is not None:
        raise again(value.error)


def realize_all(inputs: list[Any], cause: str) -> None:
    for each in inputs:
        if type(each) is Value and each.data is None:
            realize(each, cause)


def again(error: Exception) -> Exception:
    """Return a copy to raise, so that the stored error never holds a traceback's tensors."""
    return copy.copy(error)


def flush(cause: str = observers.ASKED, everything: bool = False) -> None:
    """Run the calling thread's pending work, or every thread's, and raise its own first failure."""
    queue = pending.local.queue
    with lock:
        _drain(queue, cause, everything)
        for each in list(pending.queues):
            if each.is_orphan:  # Nothing else would ever release what it holds.
                _drain(each, cause)
                pending.queues.pop(each, None)
        error, queue.error = queue.error, None
    if error is not None:
        raise again(error)


def _drain(queue: Queue, cause: str, everything: bool = False) -> None:
    _finish()
    if everything or not _run([queue], cause):
        while not _run(list(pending.queues), cause):
            pass  # A thread queued an input after its queue was read.


def settle_checks(watches: bool = True) -> None:
    """Raise now any error that pending work holds, before state that cannot be undone changes."""
    queue = pending.local.queue
    if queue.has_checks or (watches and queue.has_watches) or queue.error is not None:
        flush(observers.CHECK)


def _run(queues: list[Queue], cause: str) -> bool:
    """Run the queues as one graph. Return False if it needs a value that is pending elsewhere."""
    values = [value for queue in queues for value in queue.values]
    if not values:
        return True
    start = time.time_ns() if observers.listeners else 0
    if len(queues) > 1:
        values.sort(key=lambda value: value.order)
    batch = Batch(values)
    unknown = batch.unknown_inputs()
    if batch.is_stale() or any(each.error is None for each in unknown):
        return False
    counts["MarkStep"] += 1
    report = observers.begin(cause, batch, start) if start else None
    is_mixed = len(queues) > 1 and len({value.layout.device for value in values}) > 1
    _execute(batch, queues, None if unknown or is_mixed else _prepare(batch, report), report)
    if report is not None:
        observers.tell(report, batch)
    return True


def _execute(
    batch: Batch, queues: list[Queue], run: Run | Exception | None, report: Report | None
) -> None:
    global _unfinished
    if run is not None and not isinstance(run, Exception):
        _unfinished = run, queues
        run.start(report)
        _unfinished = run, queues  # A signal handler's barrier may have cleared it.
        if _finish():
            return
    recovery = Recovery(batch, queues, run if isinstance(run, errors.OutOfMemoryError) else None)
    outcome: Run | Recovery = recovery
    if run is not None and not isinstance(run, Exception) and not recovery.failures:
        run.flag.value = 0  # A watch that fired needlessly must not change the bits.
        outcome = run if run.completed else recovery
    _unfinished = outcome, queues
    _finish()
    if isinstance(run, Exception) and not isinstance(run, (MemoryError, errors.OutOfMemoryError)):
        counts["CompilerFailure"] += 1
        message = f"rushlight's compiler failed, so this work ran on NumPy instead: {run!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _prepare(batch: Batch, report: Report | None) -> Run | Exception:
    from rushlight._runtime import plans  # Brings in the compiler and LLVM.

    # Raising would leave the work queued, to fail every later barrier. If memory ran out, op by op
    # may need less; and if not, the right op gets the blame.
    if not batch.device._is_gpu:
        return errors.result_or_failure(lambda: plans.Run(batch, report))
    from rushlight._runtime.gpu_runs import GpuRun

    return errors.result_or_failure(lambda: GpuRun(batch, report))


def _finish() -> bool:
    """Commit the run that last started, if it completed."""
    global _unfinished
    if (started := _unfinished) is None:  # Read once: a signal handler's barrier may clear it.
        return False
    run, queues = started
    if run.completed:
        run.commit()
        _retire(run.batch.values, queues)
    _unfinished = None
    return run.completed


def _retire(values: list[Value], queues: list[Queue]) -> None:
    done = set(values)
    for queue in queues:
        del queue.values[: sum(map(done.__contains__, queue.values))]
        queue.fresh_bytes = 0
        queue.has_checks = queue.has_checks and bool(queue.values)
        queue.has_watches = queue.has_watches and bool(queue.values)
    for value in values:
        value.inputs = None


@atexit.register
def _before_exit() -> None:
    """Nobody can read pending results now, but PyTorch would have raised their errors."""
    if not hasattr(sys, "last_value"):  # Else the program is ending on an error, or on Ctrl-C.
        settle_checks(watches=False)


def _before_fork() -> None:
    lock.acquire()
    # So that children share the results, and do not each make them.
    _drain(pending.local.queue, observers.FORK)


def _after_fork_in_child() -> None:
    global lock
    lock = threading.RLock()
    pending.local.queue.error = None  # The parent raises it.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: lock.release(),
        after_in_child=_after_fork_in_child,
    )
