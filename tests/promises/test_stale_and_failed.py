"""Writes that no version counter sees, memory with hidden sharers, and steps that fail."""

import contextlib
import ctypes

import numpy as np
import pytest
from support import same_list, whole

import rushlight as rl
import rushlight.nn.functional as F

pytestmark = pytest.mark.usefixtures("every_mode")


@pytest.mark.parametrize("n", [3, 384])
def test_hot_product_sees_a_weight_changed_through_data(n):
    a, w = whole(0, n, n), whole(1, n, n)
    x, weight = rl.tensor(a), rl.nn.Parameter(rl.tensor(w))
    for added in range(3):
        with rl.no_grad():
            for _ in range(4):
                same_list(F.linear(x, weight), a @ (w + added).T)
        weight.data.add_(1)


@pytest.mark.parametrize("n", [7, 100_003])
def test_two_tensors_from_one_array_still_alias_once_it_is_gone(n):
    a = np.zeros(n, np.float32)
    first, second = rl.from_numpy(a), rl.from_numpy(a[1:])
    del a
    first.add_(2)
    same_list(second * 3, np.full(n - 1, 6))


@pytest.mark.parametrize("n", [7, 100_003])
def test_address_holds_the_value_and_follows_writes(n):
    x = rl.zeros(n) + 4
    last = ctypes.c_float.from_address(x.data_ptr() + 4 * (n - 1))
    assert last.value == 4
    x.mul_(2)
    assert last.value == 8


@pytest.mark.parametrize("n", [7, 100_003])
def test_shift_through_a_clone_does_not_smear(n):
    a = whole(2, n)
    x = rl.tensor(a)
    x[1:] = x[:-1].clone()
    same_list(x, np.concatenate([a[:1], a[:-1]]))


@pytest.mark.parametrize("n", [4, 400])
def test_skipping_a_batch_with_a_bad_label_leaves_the_model_intact(n):
    def train(offsets):
        weight = rl.nn.Parameter(rl.tensor(whole(3, n, n) / 100))
        optimizer = rl.optim.SGD([weight], lr=0.1, momentum=0.5)
        failures = 0
        for offset in offsets:
            optimizer.zero_grad()
            try:
                labels = rl.arange(n) + offset  # not yet computed when the loss is recorded
                loss = F.cross_entropy(rl.tensor(whole(4, n, n)) @ weight, labels)
                loss.backward()
                optimizer.step()
                loss.item()
            except IndexError:
                failures += 1
        return failures, np.array(weight.tolist())

    (failures, got), (_, want) = train([0, 0, 1, 0]), train([0, 0, 0])
    assert failures == 1
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("n", [3, 384])
def test_hot_product_sees_a_new_weight_in_the_old_one_s_place(n):
    a = whole(0, n, n)
    x = rl.tensor(a)
    for seed in range(1, 4):
        w = whole(seed, n, n)
        weight = rl.tensor(w)
        for _ in range(3):
            same_list(F.linear(x, weight), a @ w.T)
        del weight


@pytest.mark.parametrize("n", [7, 100_003])
def test_write_from_a_failed_op_leaves_its_target_and_earlier_writes(n):
    a = whole(5, n)
    x, table = rl.tensor(a), rl.ones(n)
    x.mul_(2)
    with pytest.raises(IndexError):
        x.add_(table[rl.arange(n) + 1])
        x.tolist()
    same_list(x, a * 2)
    same_list(x.add_(table[rl.arange(n)]), a * 2 + 1)


@pytest.mark.parametrize("n", [7, 100_003])
def test_update_beside_a_failed_op_is_applied_once(n):
    total, numerators = rl.zeros(n), rl.ones(n, dtype=rl.int64)
    for _ in range(3):
        total += 1
        with pytest.raises(RuntimeError):
            (numerators // (rl.arange(n) - (n - 1))).tolist()
    same_list(total, np.full(n, 3))


def test_tensor_too_large_for_memory_raises_and_spares_the_rest():
    x = rl.ones(100_003)
    x.add_(1)
    with pytest.raises(RuntimeError):
        huge = x[:, None, None] * x[:, None] * x
        huge[0, 0, 0].item()
    same_list(x * 2, np.full(100_003, 4))


@pytest.mark.parametrize("n", [4, 400])
def test_bad_label_leaves_adam_s_moments_and_step_count_alone(n):
    def train(offsets):
        weight = rl.nn.Parameter(rl.tensor(whole(3, n, n) / 100))
        optimizer = rl.optim.Adam([weight], lr=0.01)
        for offset in offsets:
            optimizer.zero_grad()
            with pytest.raises(IndexError) if offset else contextlib.nullcontext():
                F.cross_entropy(weight * 2, rl.arange(n) + offset).backward()
                optimizer.step()
        return np.array(weight.tolist()), float(optimizer.state[weight]["step"])

    (got, steps), (want, _) = train([1, 0, 1, 0]), train([0, 0])
    assert steps == 2
    np.testing.assert_allclose(got, want, atol=1e-6)
