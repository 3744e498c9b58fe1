import copy
import pickle

import numpy as np
import pytest

import rushlight as rl
from rushlight._core.dtypes import BY_NAME

pytestmark = pytest.mark.usefixtures("every_mode")
STORED = (
    b"\x80\x04\x95T\x00\x00\x00\x00\x00\x00\x00\x8c\trushlight\x94\x8c\x12_re"
    b"build_tensor_v1\x94\x93\x94(h\x00\x8c\x06Tenso"
    b"r\x94\x93\x94C\x08\x01\x00\x02\x00\x03\x00\x04\x00\x94\x8c\x05int16\x94K\x02\x85\x94K"
    b"\x02\x85\x94K\x01\x89t\x94R\x94."
)


class Tagged(rl.nn.Parameter):
    __slots__ = ("tag",)


def pickled(obj):
    return pickle.loads(pickle.dumps(obj))


def described(x):
    return type(x), x.dtype, x.stride(), x.storage_offset(), x.requires_grad, x.tolist()


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_copies_keep_values_and_layout(duplicate):
    for dtype in BY_NAME.values():
        x = rl.tensor([[0, 1, 2], [3, 4, 5], [6, 7, 8]], dtype=dtype)
        for view in (x, x[1:].t(), x[1, 1], x[:0], x[2].expand(2, 3)):
            assert described(duplicate(view)) == described(view)
    assert duplicate(rl.ones(2, 3, device="meta").t()).stride() == (1, 3)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_copies_keep_class_and_attributes_but_not_hooks(duplicate):
    x = Tagged(rl.ones(2) * 3)
    x.tag, x.note = "slot", ["dict"]
    x.register_hook(lambda grad: grad * 100)
    loss = x.sum()
    twin = duplicate(x)
    assert (described(twin), twin.tag, twin.note) == (described(x), "slot", ["dict"])
    twin.sum().backward()
    assert (twin.grad.tolist(), x.grad, loss.item()) == ([1, 1], None, 6)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_a_copy_is_apart_from_the_original_and_from_numpy(duplicate):
    array = np.ones(3, np.float32)
    x = rl.from_numpy(array)
    x.itself = x
    twin = duplicate(x)
    array[0] = 5
    twin[1] = 7
    assert (x.tolist(), twin.tolist()) == ([5, 1, 1], [1, 7, 1])
    assert twin.itself is twin


def test_copy_aliases():
    x = rl.zeros(2)
    copy.copy(x).add_(1)
    assert x.tolist() == [1, 1]


def test_deepcopy_keeps_views_of_one_storage_together():
    base = rl.zeros(4) + 1
    twin, view = copy.deepcopy([base, base[2:]])
    view.zero_()
    assert (twin.tolist(), base.tolist()) == ([1, 1, 0, 0], [1, 1, 1, 1])


def test_deepcopy_copies_the_grad_of_a_tensor_but_not_of_a_parameter():
    x, parameter = rl.ones(2, requires_grad=True), rl.nn.Parameter(rl.ones(2))
    (x * parameter).sum().backward()
    twin = copy.deepcopy(x)
    x.grad.zero_()
    assert twin.grad.tolist() == [1, 1]
    assert copy.deepcopy(parameter).grad is None


def test_a_tensor_with_history_can_be_pickled_but_not_deep_copied():
    y = rl.ones(2, requires_grad=True) * 2
    assert pickled(y).is_leaf and pickled(y).requires_grad
    with pytest.raises(RuntimeError, match="graph leaves"):
        copy.deepcopy(y)


def test_pickling_does_not_export_memory():
    x = rl.ones(3) + 1
    pickle.dumps(x, 5, buffer_callback=[].append)
    assert not x._storage.sharing


def test_descriptions_of_tensors_can_be_pickled():
    for each in (*BY_NAME.values(), rl.strided, rl.channels_last):
        assert pickled(each) is each and copy.deepcopy(each) is each
    for each in (rl.device("cuda:1"), rl.Size([2, 3])):
        assert repr(pickled(each)) == repr(each)


def test_a_pickle_stored_by_release_0_1_loads():
    x = pickle.loads(STORED)
    assert described(x) == (rl.Tensor, rl.int16, (2,), 1, False, [2, 4])
