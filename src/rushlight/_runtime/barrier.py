"""Run pending work.

A barrier can be interrupted between any two lines. Values therefore stay queued until their
results are committed, and committing can be repeated: the next barrier finishes the job.
"""

from __future__ import annotations

import copy
import os
import threading
from typing import TYPE_CHECKING

from rushlight._backends import reference
from rushlight._core.graph import Value
from rushlight._runtime import pending
from rushlight._runtime.counters import counts
from rushlight._runtime.pending import Queue

if TYPE_CHECKING:
    from rushlight._runtime.plans import Run

lock = threading.RLock()
_unfinished: tuple[Run, list[Value], list[Queue]] | None = None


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
    """Run the calling thread's pending work, or every thread's."""
    with lock:
        _finish()
        if not everything and _run([pending.local.queue]):
            return
        while not _run(list(pending.queues)):
            pass  # A thread queued an input after its queue was read.
        for queue in list(pending.queues):
            if not queue.values and not queue.thread.is_alive():
                pending.queues.remove(queue)


def settle_checks() -> None:
    """Raise now any error that pending work holds, before state that cannot be undone changes."""
    if pending.local.queue.has_checks:
        flush()


def _run(queues: list[Queue]) -> bool:
    """Run the queues as one graph. Return False if it needs a value that is pending elsewhere."""
    global _unfinished
    values = [value for queue in queues for value in queue.values]
    if not values:
        return True
    if len(queues) > 1:
        values.sort(key=lambda value: value.order)
    from rushlight._runtime import plans  # Brings in the compiler and LLVM.

    batch = plans.Batch(values)
    if batch.waits_for_others():
        return False
    counts["MarkStep"] += 1
    if run := batch.prepare():
        _unfinished = (run, values, queues)
        run.start()
        if _finish():
            return True
    _interpret(values, queues)
    return True


def _finish() -> bool:
    """Commit the plan that last ran, if it completed."""
    global _unfinished
    if _unfinished is None:
        return False
    run, values, queues = _unfinished
    if completed := run.completed():
        run.commit()
        _retire(values, queues)
    _unfinished = None
    return completed


def _retire(values: list[Value], queues: list[Queue]) -> None:
    done = set(values)
    for queue in queues:
        count = sum(map(done.__contains__, queue.values))
        del queue.values[:count]
        queue.fresh_bytes = 0
        queue.has_checks = queue.has_checks and bool(queue.values)
    for value in values:
        value.inputs = None


def _interpret(values: list[Value], queues: list[Queue]) -> None:
    """Run op by op, because something fails. No input has been overwritten.

    Whatever depends on a failed op fails too, except that a write keeps the old contents.
    Nothing is committed before the end, so an interrupted attempt leaves no trace.
    """
    global _unfinished
    from rushlight._runtime.plans import Interpreted

    outcome = Interpreted(values, _step)
    _unfinished = (outcome, values, queues)
    _finish()
    if outcome.first_error is not None:
        raise again(outcome.first_error)


def _step(value: Value, inputs: list[object]) -> Value:
    run = reference.run if value.call.target is None else reference.written
    return Value(value.layout, run(value.call, inputs))


def _before_fork() -> None:
    lock.acquire()
    _finish()


def _after_fork_in_child() -> None:
    global lock
    lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    # Pending values are plain data, so each process can go on to compute its own copy.
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: lock.release(),
        after_in_child=_after_fork_in_child,
    )
