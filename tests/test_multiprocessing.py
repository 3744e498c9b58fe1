import os
import subprocess
import sys
import threading
from unittest import mock

import pytest

import rushlight as rl

SHARING = """
import torch, torch.multiprocessing as mp

def train(rank, model, plain, lock):
    with lock:
        optimizer = torch.optim.SGD(model.parameters(), 1.0)
        model(torch.ones(1)).backward()
        optimizer.step()
        plain += 1

class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.epoch = torch.zeros(()).share_memory_()
    def __len__(self):
        return 1
    def __getitem__(self, index):
        return self.epoch

if __name__ == "__main__":
    mp.set_start_method(METHOD)
    model, plain = torch.nn.Linear(1, 1), torch.zeros(())
    model.bias.data.zero_()
    model.bias.share_memory_()
    mp.start_processes(train, (model, plain, mp.Lock()), 2, start_method=METHOD)
    rows = Rows()
    loader = torch.utils.data.DataLoader(rows, None, num_workers=1, persistent_workers=True)
    first = list(loader)
    rows.epoch += 1
    print(model.bias.item(), plain.item(), first + list(loader))
"""


QUEUEING = """
import torch, torch.multiprocessing as mp

def double(requests, answers):
    x = requests.get()
    x *= 2
    answers.put(x.sum())

if __name__ == "__main__":
    context = mp.get_context("spawn")
    queues, x = (context.Queue(), context.Queue()), torch.ones(5000).share_memory_()
    (child := context.Process(target=double, args=queues)).start()
    queues[0].put(x)
    print(queues[1].get().item(), x.sum().item())
    child.join()
"""


def test_a_shared_tensor_stays_shared_through_a_queue(tmp_path):
    (tmp_path / "program.py").write_text(QUEUEING)
    command = [sys.executable, "-m", "rushlight", "run", tmp_path / "program.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout == "10000.0 10000.0\n", done.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_shared_tensors_are_one_in_every_process_and_others_are_copies(tmp_path, method):
    (tmp_path / "program.py").write_text(SHARING.replace("METHOD", repr(method)))
    command = [sys.executable, "-m", "rushlight", "run", tmp_path / "program.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout == "-2.0 0.0 [tensor(0.), tensor(1.)]\n", done.stderr


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: 1 / 0, rl.multiprocessing.ProcessRaisedException, "ZeroDivisionError"),
        (lambda: os._exit(3), rl.multiprocessing.ProcessExitedException, "exit code 3"),
    ],
)
def test_one_failure_ends_all_processes(action, error, message):
    def work(rank):
        return action() if rank else threading.Event().wait()

    with pytest.raises(error, match=message) as caught:
        rl.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    assert caught.value.error_index == 1 and not rl.multiprocessing.active_children()


def test_a_pipe_that_raises_once_closed_as_on_windows_is_no_failure():
    report = mock.MagicMock()
    report.__enter__().poll.side_effect = BrokenPipeError
    context = rl.multiprocessing.ProcessContext([mock.Mock(exitcode=0)], [report])
    with mock.patch("rushlight.multiprocessing.wait", return_value=[report]):
        assert context.join()
