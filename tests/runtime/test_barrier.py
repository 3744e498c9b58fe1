"""Barriers that are interrupted, nested or short of memory."""

import contextlib
import itertools
import linecache
import sys

import numpy as np
import pytest

import rushlight as rl
from rushlight._backends import cpu, reference
from rushlight._runtime import plans

pytestmark = pytest.mark.usefixtures("compiled")
PACKAGE = rl.__path__[0]


@contextlib.contextmanager
def before_line(count, action):
    """Call ``action`` before the library's ``count``-th line, as a signal handler might."""
    lines, happened = itertools.count(), []

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        # Python lets no signal in between a block's end and the release of its lock.
        is_with = linecache.getline(frame.f_code.co_filename, frame.f_lineno).split()[:1] == [
            "with"
        ]
        if event == "line" and not is_with and next(lines) == count:
            happened.append(True)
            action()
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield happened
    finally:
        sys.settrace(previous)


def interrupt():
    raise KeyboardInterrupt


def time_out():
    raise TimeoutError


@pytest.mark.parametrize("action", [interrupt, time_out, rl.lazy.mark_step])
@pytest.mark.parametrize("bad_index", [0, 99])
def test_an_update_is_applied_once_wherever_a_barrier_is_interrupted(action, bad_index):
    for count in itertools.count(-1):  # The first round fills the caches.
        x, y = rl.tensor(np.zeros(40)), rl.tensor(np.zeros(40))
        x.add_(1)
        y[3:].add_(x[3:] * 2)
        picked = x[rl.tensor([bad_index]) + 0]
        with (
            before_line(count, action) as happened,
            contextlib.suppress(KeyboardInterrupt, TimeoutError, IndexError),
        ):
            rl.lazy.mark_step()
        with contextlib.suppress(IndexError):
            rl.lazy.mark_step()
        assert (x.tolist(), y.tolist()) == ([1] * 40, [0] * 3 + [2] * 37), count
        with pytest.raises(IndexError) if bad_index else contextlib.nullcontext():
            assert picked.tolist() == [1]
        if count >= 0 and not happened:
            break
    assert count > 100


def test_an_interrupted_write_is_made_once_or_not_at_all():
    for mode, count in itertools.product(["auto", "compiled"], range(120)):
        with rl.lazy.mode(mode):
            x = rl.tensor(np.zeros(40))
            with before_line(count, interrupt), contextlib.suppress(KeyboardInterrupt):
                x[1:].add_(1)
            assert set(x[1:].tolist()) in ({0}, {1})


def test_a_tensor_too_large_for_memory_raises_at_the_call():
    x = rl.ones(5000) * 2
    with pytest.raises(RuntimeError, match="memory"):
        x.expand(10**10, 5000) + 1
    assert x.sum().item() == 10_000


def test_memory_running_out_at_the_barrier_spares_the_other_tensors(monkeypatch):
    def scarce(original, nbytes):
        def allocate(*args):
            if nbytes(args[0]) > 10**6:
                raise MemoryError
            return original(*args)

        return allocate

    monkeypatch.setattr(cpu, "allocate", scarce(cpu.allocate, lambda x: x.nbytes))
    monkeypatch.setattr(np, "empty", scarce(np.empty, np.prod))
    small = rl.ones(10)
    large = rl.ones(10**7)
    small.add_(1)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="memory"):
            large.tolist()
    assert small.tolist() == [2] * 10


def test_a_late_error_names_the_op_and_the_line():
    index = rl.arange(10) + 1
    picked, line = rl.ones(10)[index], sys._getframe().f_lineno
    with pytest.raises(
        IndexError, match=rf"index 10 is out of bounds.*test_barrier.py, line {line}"
    ):
        picked.tolist()


def test_an_update_that_rests_on_a_dropped_write_is_dropped_too():
    weight, momentum, other = (rl.tensor(np.ones(4)) for _ in range(3))
    grad = weight[rl.arange(4) + 1]
    momentum.add_(grad)
    weight.sub_(momentum)
    other.add_(1)
    with pytest.raises(IndexError):
        rl.lazy.mark_step()
    assert (weight.tolist(), momentum.tolist(), other.tolist()) == ([1] * 4, [1] * 4, [2] * 4)
    assert grad.zero_().tolist() == [0] * 4


def test_a_fault_in_the_compiler_warns_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(plans, "find_binding", lambda *_: 1 / 0)
    x = rl.ones(3).add_(1)
    with pytest.warns(RuntimeWarning, match="compiler failed.*ZeroDivisionError"):
        assert x.tolist() == [2] * 3
    monkeypatch.undo()
    assert (x + 1).tolist() == [3] * 3


def test_new_contents_end_the_effect_of_a_dropped_write():
    x, y = rl.tensor(np.zeros(4)), rl.tensor(np.zeros(4))
    x.copy_(x[rl.arange(4) + 1])
    y.add_(x.fill_(3))
    with pytest.raises(IndexError):
        rl.lazy.mark_step()
    assert y.tolist() == [3] * 4


def test_recovery_copies_a_tensor_once_for_any_number_of_writes(monkeypatch):
    copies, copy_of = [], reference.copy_of
    monkeypatch.setattr(reference, "copy_of", lambda value: copies.append(1) or copy_of(value))
    x = rl.tensor(np.zeros(50))
    for at in range(50):
        x[at] = x[rl.tensor([99]) + 0].sum() if at == 20 else at
    with pytest.raises(IndexError):
        rl.lazy.mark_step()
    assert len(copies) == 1
    assert x.tolist() == [0 if at == 20 else at for at in range(50)]
