import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight as rl
from rushlight._runtime import pending


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def test_threads_that_write_different_rows_lose_none(every_mode):
    out = rl.tensor(np.zeros((600, 16), np.float32))

    def fill(first):
        with rl.lazy.mode(every_mode):
            for row in range(first, len(out), 4):
                out[row] = row + 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert out[:, 5].tolist() == list(range(1, 601))


@pytest.mark.usefixtures("compiled")
def test_a_failure_is_raised_in_the_thread_that_caused_it():
    table = rl.ones(5)
    good = table * 2
    table[rl.arange(5) + 1]
    assert in_a_thread(good.tolist) == [2] * 5
    with pytest.raises(IndexError):
        rl.lazy.mark_step()


def test_what_an_ended_thread_left_pending_is_released():
    arrays = []

    def work():
        with rl.lazy.mode("compiled"):
            x = rl.tensor(np.ones(100))
            arrays.append(weakref.ref(x._storage.value.data))
            x * 2

    for _ in range(5):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    rl.lazy.mark_step()
    assert [each() is None for each in arrays] == [True] * 5
    assert not any(queue.is_orphan for queue in pending.queues)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.usefixtures("compiled")
def test_a_fork_runs_pending_work_and_leaves_its_failure_to_the_parent():
    x = rl.ones(5) * 2
    x[rl.arange(5) + 1]
    if not (child := os.fork()):
        status = 1
        try:
            rl.lazy.metrics.reset()
            rl.lazy.mark_step()
            status = int(x.tolist() != [2] * 5 or rl.lazy.metrics.counter_value("MarkStep"))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    with pytest.raises(IndexError):
        rl.lazy.mark_step()
