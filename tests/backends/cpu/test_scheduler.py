import os
import subprocess
import sys

import numpy as np
import pytest
from support import run_python

import rushlight as rl


@pytest.fixture
def restore_threads():
    before = rl.get_num_threads()
    yield
    rl.set_num_threads(before)


@pytest.mark.usefixtures("restore_threads", "compiled")
def test_the_thread_count_changes_no_bit():
    array = np.random.default_rng(0).standard_normal((700, 600), dtype=np.float32)

    def results(threads):
        rl.set_num_threads(threads)
        x = rl.tensor(array)
        found = x.sum(), x.sum(0), x.softmax(1), x @ x.t(), x.t() @ x, x[:1] @ x.t(), x[:, 0] @ x
        return [each.numpy().tobytes() for each in found]

    alone = results(1)
    for threads in (2, 3, 7):
        assert results(threads) == alone


@pytest.mark.usefixtures("restore_threads", "compiled")
def test_many_short_steps_lose_no_piece():
    rl.set_num_threads(5)
    x = rl.zeros(70_001)
    for _ in range(10):
        for _ in range(100):
            x[1:] += 1
        rl.lazy.mark_step()
    assert set(x[1:].tolist()) == {1000}


def test_a_thread_count_must_be_positive():
    with pytest.raises(RuntimeError, match="positive"):
        rl.set_num_threads(0)


def test_omp_num_threads_is_obeyed_and_no_compiler_is_needed():
    script = (
        "import threading, rushlight as rl; print((rl.ones(10**6) * 2).sum().item(), "
        "rl.get_num_threads(), threading.active_count())"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "3", "RUSHLIGHT_MODE": "auto", "PATH": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["2000000.0", "3", "3"]


def test_a_threaded_product_can_be_the_very_first_plan():
    script = """
        import numpy as np, rushlight as rl
        rl.set_num_threads(4)
        x = rl.tensor(np.ones((300, 300), np.float32))
        print({(x @ x)[0, 0].item() for _ in range(20)})
    """
    assert run_python(script).strip() == "{300.0}"
