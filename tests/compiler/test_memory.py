"""A write costs what it touches."""

import numpy as np
import pytest
from counting import counted

import rushlight as rl
from rushlight._backends import cpu


def read_then_write(x):
    before = x[0] * 2
    x[0] = 5
    x[2] = before + x[0]


def swap_columns(x):
    kept = x[:, 0] + 0
    x[:, 0] = x[:, 1]
    x[:, 1] = kept


def blur(x):
    x[1:-1] = x[:-2] + x[2:]


def fill_rows(x):
    for row in range(1, 20):
        x[row] = x[row - 1] + row


def put(x):
    x[[3, 5]] = x[[7, 9]] * 2


def scale_whole(x):
    x *= 2
    x += 1


@pytest.mark.parametrize("work", [read_then_write, swap_columns, blur, fill_rows, put, scale_whole])
@pytest.mark.usefixtures("compiled")
def test_writes_stay_in_the_tensors_own_buffer(work):
    array = np.arange(200 * 200, dtype=np.float32).reshape(200, 200)
    x = rl.tensor(array)
    address = x._storage.value.data.ctypes.data
    with counted() as counts:
        work(x)
    work(array)
    assert counts["CopyForWrite"] == 0
    assert x._storage.value.data.ctypes.data == address
    np.testing.assert_array_equal(x.numpy(), array)


@pytest.mark.usefixtures("compiled")
def test_a_clone_is_copied_once_when_either_is_first_written():
    x = rl.tensor(np.zeros(10_000, np.float32))
    with counted() as counts:
        twin = x.clone()
        x[0], x[1] = 1, 2
    assert (counts["CopyForWrite"], x[:2].tolist(), twin[:2].tolist()) == (1, [1, 2], [0, 0])


@pytest.mark.usefixtures("compiled")
def test_an_indexed_write_to_a_view_touches_only_its_elements():
    array = np.zeros((2, 50, 40), np.float32)
    cache, rows = rl.tensor(array), rl.tensor([3, 7])
    with counted() as counts:
        cache[1, rows] = 5
        cache[0].t().index_add_(0, rows, rl.ones(2, 50))
    array[1, [3, 7]], array[0][:, [3, 7]] = 5, 1
    assert (counts["KernelLaunch"], counts["CopyForWrite"]) == (2, 0)
    np.testing.assert_array_equal(cache.numpy(), array)


@pytest.mark.parametrize("term", [lambda a: a @ a, lambda a: (a + 1).softmax(0) * 64])
@pytest.mark.usefixtures("compiled")
def test_a_running_total_does_not_wait_for_all_of_its_terms(term, monkeypatch):
    needs, expect = [], cpu.expect
    monkeypatch.setattr(cpu, "expect", lambda nbytes: (needs.append(nbytes), expect(nbytes)))
    a, total = rl.full((64, 64), 0.125), rl.zeros(64, 64)
    for _ in range(60):
        total += term(a)
    assert set(total.flatten().tolist()) == {60}
    assert max(needs) <= 10 * total.nbytes


@pytest.mark.usefixtures("every_mode")
def test_bytes_written_into_a_bool_tensor_survive_a_copy():
    flags = rl.zeros(5000, dtype=rl.bool)
    raw = flags.view(rl.uint8).add_(7)
    rl.lazy.mark_step()
    twin = flags.clone()
    raw[0] = 9
    assert (raw[:2].tolist(), twin.view(rl.uint8)[:2].tolist()) == ([9, 7], [7, 7])


@pytest.mark.usefixtures("every_mode")
def test_a_write_to_overlapping_windows_reads_first():
    x = rl.zeros(5000)
    x.unfold(0, 2, 1).add_(1)
    assert set(x.tolist()) == {1}
