"""What runs in a loader's worker process.

Each ``FETCH`` gets exactly one reply, in order. Threads do the receiving and the sending, so that
neither side can block the other, and batches are made while earlier ones wait to be taken.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

import rushlight as rl
from rushlight.utils.data import _transport
from rushlight.utils.data.dataset import IterableDataset

FETCH, NEW_EPOCH = "fetch", "new epoch"  # Requests. An empty message means stop.
# Replies: a batch, the end of a stream, an error in one batch, an error in setting up.
BATCH, END, ERROR, BROKEN = "batch", "end", "error", "broken"


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Return this worker's ``id``, ``num_workers``, ``seed`` and ``dataset``; None outside one."""
    return _info


def work(connection: Connection, job: Any, id: int, num_workers: int, base_seed: int) -> None:
    """Serve requests. ``job`` is (fetcher, init function), or None if it comes as a message."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # What Ctrl-C means is for the parent to decide.
    pickled_job = connection.recv_bytes() if job is None else b""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stopped = threading.Event()
    threading.Thread(target=_receive, args=(connection, requests, stopped), daemon=True).start()
    threading.Thread(target=_send, args=(connection, replies), daemon=True).start()

    failure = None
    try:
        fetcher, initialize = job or pickle.loads(pickled_job)
        del pickled_job
        _become_worker(WorkerInfo(id, num_workers, base_seed + id, fetcher.dataset), base_seed)
        if initialize is not None:
            initialize(id)
    except Exception as error:
        failure = _error_reply(BROKEN, error, id)

    while (message := requests.get()) and not stopped.is_set():
        request, index = pickle.loads(message)
        if request == FETCH:
            replies.put(failure or _reply(fetcher, index, id))
        elif not failure:
            try:
                fetcher.start_epoch()
            except Exception as error:
                failure = _error_reply(BROKEN, error, id)


def _become_worker(info: WorkerInfo, base_seed: int) -> None:
    global _info
    _info = info
    rl.set_num_threads(1)
    rl.manual_seed(info.seed)
    random.seed(info.seed)
    entropy = [info.id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    np.random.seed(np.random.SeedSequence(entropy).generate_state(4))


def _reply(fetcher: Any, index: Any, id: int) -> bytes:
    try:
        return _transport.dumps((BATCH, fetcher.fetch(index)), keep_views=False)
    except Exception as error:
        if isinstance(error, StopIteration) and isinstance(fetcher.dataset, IterableDataset):
            return pickle.dumps((END, None))
        return _error_reply(ERROR, error, id)


def _error_reply(kind: str, error: Exception, id: int) -> bytes:
    report = f"Raised in DataLoader worker process {id}:\n{traceback.format_exc().rstrip()}"
    if not isinstance(error, StopIteration):  # That would pass for the end of the data.
        with contextlib.suppress(Exception):  # Not every exception survives pickling.
            sent = pickle.loads(pickle.dumps(error))
            sent.add_note(report)
            return pickle.dumps((kind, sent))
    return pickle.dumps((kind, RuntimeError(report)))


def _receive(
    connection: Connection, requests: queue.SimpleQueue[bytes], stopped: threading.Event
) -> None:
    parent: Any = multiprocessing.parent_process()
    with contextlib.suppress(EOFError, OSError):
        while connection in wait([connection, parent.sentinel]):
            if not (message := connection.recv_bytes()):
                break
            requests.put(message)
    stopped.set()
    requests.put(b"")
    parent.join()
    os._exit(1)  # The parent has gone, and the dataset's code is still busy.


def _send(connection: Connection, replies: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(OSError):
        while True:
            connection.send_bytes(replies.get())
