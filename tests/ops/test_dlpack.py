import gc

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._core.dtypes import BY_NAME

PAIRS = pytest.mark.parametrize(
    ("giver", "taker"), [(rl, torch), (torch, rl), (rl, rl)], ids=["out", "in", "ours"]
)


@PAIRS
@pytest.mark.parametrize("as_capsule", [False, True])
@pytest.mark.parametrize("name", BY_NAME)
def test_every_dtype_is_shared_with_its_strides(giver, taker, as_capsule, name):
    x = giver.arange(12).view(3, 4).to(getattr(giver, name))[1:].t()
    y = taker.from_dlpack(giver.utils.dlpack.to_dlpack(x) if as_capsule else x)
    assert (str(y.dtype), y.stride(), y.tolist()) == (str(x.dtype), x.stride(), x.tolist())
    y[0] = 0
    x[1] = 1
    assert y.tolist() == x.tolist() and x[:2].tolist() == [[0, 0], [1, 1]]


@PAIRS
@pytest.mark.parametrize("shape", [(), (0, 2), (100_000,)])
def test_memory_outlives_its_giver(giver, taker, shape):
    y = taker.from_dlpack(giver.ones(shape) + 1)
    gc.collect()
    giver.zeros(shape).tolist()
    assert y.shape == shape and (y == 2).all()


@pytest.mark.usefixtures("every_mode")
def test_program_order_holds_on_both_sides_of_numpy():
    x = rl.ones(100_000)
    before = x * 2
    array = np.from_dlpack(x)
    array[0] = 5
    y = rl.from_dlpack(array)
    between = y * 2
    y.add_(1)
    assert (before[0], between[0], array[0], x[0]) == (2, 10, 6, 6)


def test_a_copy_is_not_linked():
    array = np.zeros(2)
    twin = rl.from_dlpack(array, copy=True)
    array[0] = 1
    assert twin.tolist() == [0, 0]


def test_what_cannot_be_shared_raises():
    capsule = rl.to_dlpack(rl.ones(1))
    rl.from_dlpack(capsule)
    for bad in (capsule, 3):
        with pytest.raises(RuntimeError, match="not been used"):
            rl.from_dlpack(bad)
    for bad in (rl.ones(1, requires_grad=True), rl.ones(1, device="meta")):
        with pytest.raises(BufferError):
            bad.__dlpack__()
