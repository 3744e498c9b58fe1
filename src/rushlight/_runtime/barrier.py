"""Run pending work.

A barrier can be interrupted between any two lines. Values therefore stay queued until their
results are committed, and committing can be repeated: the next barrier finishes the job.
"""

from __future__ import annotations

import copy
import os
import threading
import warnings
from typing import TYPE_CHECKING

from rushlight._core import errors
from rushlight._core.counters import counts
from rushlight._core.graph import Value
from rushlight._runtime import pending
from rushlight._runtime.batches import Batch
from rushlight._runtime.pending import Queue
from rushlight._runtime.recovery import Recovery

if TYPE_CHECKING:
    from rushlight._runtime.plans import Run

lock = threading.RLock()
_unfinished: tuple[Run | Recovery, list[Queue]] | None = None


def realize(value: Value) -> None:
    """Make ``value.data`` known, or raise the error that prevents it."""
    if value.data is None and value.error is None:
        flush()
        if value.data is None and value.error is None:  # Another thread recorded it.
            flush(everything=True)
    if value.error is not None:
        raise again(value.error)


def again(error: Exception) -> Exception:
    """Return a copy to raise, so that the stored error never holds a traceback's tensors."""
    return copy.copy(error)


def flush(everything: bool = False) -> None:
    """Run the calling thread's pending work, or every thread's, and raise its own first failure."""
    queue = pending.local.queue
    with lock:
        _drain(queue, everything)
        for each in list(pending.queues):
            if each.is_orphan:  # Nothing else would ever release what it holds.
                _drain(each)
                pending.queues.pop(each, None)
        error, queue.error = queue.error, None
    if error is not None:
        raise again(error)


def _drain(queue: Queue, everything: bool = False) -> None:
    _finish()
    if everything or not _run([queue]):
        while not _run(list(pending.queues)):
            pass  # A thread queued an input after its queue was read.


def settle_checks() -> None:
    """Raise now any error that pending work holds, before state that cannot be undone changes."""
    queue = pending.local.queue
    if queue.has_checks or queue.error is not None:
        flush()


def _run(queues: list[Queue]) -> bool:
    """Run the queues as one graph. Return False if it needs a value that is pending elsewhere."""
    global _unfinished
    values = [value for queue in queues for value in queue.values]
    if not values:
        return True
    if len(queues) > 1:
        values.sort(key=lambda value: value.order)
    batch = Batch(values)
    unknown = batch.unknown_inputs()
    if batch.is_stale() or any(each.error is None for each in unknown):
        return False
    counts["MarkStep"] += 1
    run = None if unknown else _prepare(batch)
    if run is not None and not isinstance(run, Exception):
        _unfinished = run, queues
        run.start()
        _unfinished = run, queues  # A signal handler's barrier may have cleared it.
        if _finish():
            return True
    _unfinished = Recovery(batch, queues), queues
    _finish()
    if isinstance(run, Exception) and not isinstance(run, MemoryError):
        counts["CompilerFailure"] += 1
        message = f"rushlight's compiler failed, so this work ran on NumPy instead: {run!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return True


def _prepare(batch: Batch) -> Run | Exception:
    from rushlight._runtime import plans  # Brings in the compiler and LLVM.

    # Raising would leave the work queued, to fail every later barrier. If memory ran out, op by op
    # may need less; and if not, the right op gets the blame.
    return errors.result_or_failure(lambda: plans.Run(batch))


def _finish() -> bool:
    """Commit the run that last started, if it completed."""
    global _unfinished
    if _unfinished is None:
        return False
    run, queues = _unfinished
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
    for value in values:
        value.inputs = None


def _before_fork() -> None:
    lock.acquire()
    _drain(pending.local.queue)  # So that children share the results, and do not each make them.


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
