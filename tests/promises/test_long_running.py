"""Deep graphs, memory over many steps, threads and worker processes."""

import sys
import textwrap
import threading

import numpy as np
import pytest
from support import run_python, same

import rushlight as rl
from rushlight.utils.data import DataLoader, Dataset

pytestmark = pytest.mark.usefixtures("every_mode")


def test_chain_of_thirty_thousand_unread_ops():
    x = rl.zeros(3)
    for _ in range(30_000):
        x = x + 1
    assert x.tolist() == [30_000.0] * 3


def test_backward_through_a_chain_deeper_than_the_recursion_limit():
    x = rl.ones(3, requires_grad=True)
    y = x
    for _ in range(5_000):
        y = y + x
    y.sum().backward()
    assert x.grad.tolist() == [5_001.0] * 3


def test_value_used_twice_per_step_is_not_expanded_exponentially():
    for n in (7, 100_003):
        x = rl.full((n,), 3.0)
        for _ in range(100):
            x = (x + x) * 0.5
        same(x, np.full(n, 3))


def test_threads_computing_at_once_do_not_mix_results(every_mode):
    shared = rl.arange(100_003, dtype=rl.float32) + 1  # first read by a thread
    results = {}

    def work(k):
        with rl.lazy.mode(every_mode):  # A new thread starts in the default mode.
            total = rl.zeros(100_003)
            for _ in range(20):
                total += shared * k
                total[0].item()
        results[k] = total

    threads = [threading.Thread(target=work, args=(k,), daemon=True) for k in (1, 2, 3, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert sorted(results) == [1, 2, 3, 4]
    for k, total in results.items():
        same(total, np.arange(1, 100_004) * 20 * k)


class ScaledRows(Dataset):
    def __init__(self, row):
        self.row = row

    def __len__(self):
        return 8

    def __getitem__(self, i):
        return self.row * i + 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_loader_workers_compute_after_the_parent_has():
    for _ in range(4):
        assert (rl.ones(400_000) * 2 + 1).sum().item() == 1_200_000
    rows = ScaledRows(rl.ones(100_003) * 2)  # still unread at the fork
    loader = DataLoader(
        rows, batch_size=2, num_workers=2, timeout=60, multiprocessing_context="fork"
    )
    same(rl.cat(list(loader)), np.repeat(np.arange(8)[:, None] * 2 + 1, 100_003, axis=1))


def megabytes_gained(loop):
    """Return how far ``loop`` raises the peak memory of a new process."""
    lines = [
        "import resource, numpy as np, rushlight as rl",
        "def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss",
        "(rl.ones(100_003) + 1).sum().item()  # Loads the compiler.",
        "before = peak()",
        textwrap.dedent(loop),
        "print(peak() - before)",
    ]
    # A process starts with its parent's peak, so a small process in between starts this one.
    command = [sys.executable, "-c", "\n".join(lines)]
    gained = int(run_python(f"import subprocess; subprocess.run({command!r}, check=True)"))
    return gained / (2**20 if sys.platform == "darwin" else 2**10)


needs_resource = pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")


@needs_resource
def test_unread_running_total_does_not_keep_every_batch_alive():
    loop = """
        batch = np.ones(1_000_000, np.float32)  # 4 MB, so 1.2 GB if all are kept.
        total = rl.zeros(1_000_000)
        for i in range(300):
            batch[0] = i
            total += rl.tensor(batch)
        assert total[:2].tolist() == [44_850.0, 300.0]
    """
    assert megabytes_gained(loop) < 400


@needs_resource
def test_unread_losses_do_not_keep_their_steps_alive():
    loop = """
        weight, losses = rl.ones(1_000_000, requires_grad=True), []
        for i in range(200):
            loss = (weight * rl.rand(1_000_000)).mean()
            loss.backward()
            losses.append(loss.detach())
        assert all(abs(loss.item() - 0.5) < 0.01 for loss in losses)
    """
    assert megabytes_gained(loop) < 400


@needs_resource
def test_buffers_of_sizes_that_never_return_are_not_hoarded():
    loop = """
        for n in range(1_000_000, 3_000_000, 10_000):  # 1.6 GB in all.
            assert (rl.ones(n) + 1)[-1].item() == 2
    """
    assert megabytes_gained(loop) < 400


def test_hundreds_of_unread_writes_to_one_tensor():
    x = rl.zeros(5_000)
    for i in range(600):
        x[i * 7] = i
    same(x[: 600 * 7 : 7], np.arange(600))


def test_result_left_unread_by_a_finished_thread(every_mode):
    results = []

    def work():
        with rl.lazy.mode(every_mode):
            results.append(rl.ones(100_003) * 3)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join(60)
    same(results[0].add_(1), np.full(100_003, 4))


def test_no_grad_in_one_thread_leaves_another_recording(every_mode):
    x, results = rl.ones(100_003, requires_grad=True), []

    def work():
        with rl.lazy.mode(every_mode):
            results.append(x * 3)

    with rl.no_grad():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join(60)
    results[0].sum().backward()
    same(x.grad, np.full(100_003, 3))
