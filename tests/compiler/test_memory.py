"""A write costs what it touches."""

import numpy as np
import pytest
from counting import counted

import rushlight as rl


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
