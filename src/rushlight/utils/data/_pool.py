"""A loader's worker processes, as the parent sees them. They end when the pool is dropped."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import time
import weakref
from multiprocessing.connection import wait
from typing import Any

from rushlight.utils.data import _transport, _worker

_POLL_SECONDS = 1
_GRACE_SECONDS = 5  # For workers to finish the batches in hand, once told to stop.


class _SentLater:
    """Pickles a job while a process starts, as locks and shared values require, but arrives empty.

    ``Process.start`` would wait for ever if a child died before reading large arguments.
    """

    pickled = b""

    def __init__(self, job: Any) -> None:
        self._job = job

    def __reduce__(self) -> tuple[Any, ...]:
        self.pickled = _transport.dumps(self._job, keep_views=True)
        return type(None), ()


class Pool:
    def __init__(self, context: Any, job: Any, size: int, base_seed: int) -> None:
        self._processes: list[Any] = []
        self._connections: list[Any] = []
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._connections)
        try:
            jobs = [self._start(context, job, id, size, base_seed) for id in range(size)]
            for id, each in enumerate(jobs):
                if isinstance(each, _SentLater):
                    self._send(id, each.pickled)
        except BaseException:
            self.abort()
            raise

    def _start(self, context: Any, job: Any, id: int, size: int, base_seed: int) -> Any:
        if context.get_start_method() != "fork":
            job = _SentLater(job)
        ours, theirs = context.Pipe()
        self._connections.append(ours)
        with theirs:
            arguments = (theirs, job, id, size, base_seed)
            process = context.Process(target=_worker.work, args=arguments, daemon=True)
            process.start()
        self._processes.append(process)
        return job

    def request(self, id: int, kind: str, index: Any = None) -> None:
        self._send(id, _transport.dumps((kind, index), keep_views=False))

    def _send(self, id: int, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # A death is reported when its batch is due.
            self._connections[id].send_bytes(message)

    def reply(self, id: int, timeout: float) -> tuple[str, Any]:
        """Return a worker's next reply. Any failure to get one ends the pool."""
        try:
            return pickle.loads(self._receive(id, timeout))
        except BaseException:  # Even Ctrl-C: it may have left half of a message unread.
            self.abort()
            raise

    def _receive(self, id: int, timeout: float) -> bytes:
        process, connection = self._processes[id], self._connections[id]
        deadline = time.monotonic() + (timeout or math.inf)
        # A process that the worker started may hold its pipes open, so silence proves nothing.
        while process.is_alive():
            if (left := deadline - time.monotonic()) <= 0:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            if wait([connection, process.sentinel], min(left, _POLL_SECONDS)):
                break
        with contextlib.suppress(EOFError, OSError):
            if connection.poll():
                return connection.recv_bytes()
        process.join(_GRACE_SECONDS)
        code = process.exitcode
        how = f"killed by signal {-code}" if code and code < 0 else f"exit code {code}"
        raise RuntimeError(
            f"DataLoader worker {id} (pid {process.pid}) exited unexpectedly: {how}. "
            "With num_workers=0 the cause may show."
        )

    def abort(self) -> None:
        for process in self._processes:
            process.kill()
        self.close()


def _stop(owner: int, processes: list[Any], connections: list[Any]) -> None:
    if os.getpid() != owner:  # A forked child inherited the pool, but not the workers.
        return
    for connection in connections:
        with contextlib.suppress(OSError), connection:
            connection.send_bytes(b"")
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
