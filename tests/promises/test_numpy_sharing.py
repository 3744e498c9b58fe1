"""Memory shared with NumPy, which reads and writes it without telling the library."""

import gc

import numpy as np
import pytest
from support import rounds, same, whole

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def test_op_on_from_numpy_sees_the_array_as_it_was_at_the_call():
    for n, rng in rounds():
        a = whole(rng, n)
        want = a * 2 + 1
        y = rl.from_numpy(a) * 2 + 1
        a[:] = -1000
        same(y, want)


def test_from_numpy_tensor_sees_later_numpy_writes():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.from_numpy(a)
        same(x + 1, a + 1)
        a *= 3
        same(x + 1, a + 1)


def test_in_place_op_reaches_the_source_array_without_a_tensor_read():
    for n, rng in rounds():
        a = whole(rng, n)
        want = a * 2 + 1
        rl.from_numpy(a).mul_(2).add_(1)
        np.testing.assert_array_equal(a, want)


def test_array_from_numpy_method_follows_later_tensor_writes():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a) + 1
        shared = x.numpy()
        x.mul_(2)
        np.testing.assert_array_equal(shared, (a + 1) * 2)


def test_write_through_numpy_method_spares_results_recorded_earlier():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a)
        earlier = x * 2
        x.numpy()[:] = 4
        same(earlier, a * 2)
        same(x * 2, np.full(n, 8))


def test_tensor_constructor_copies_at_the_call():
    for n, rng in rounds():
        a = whole(rng, n)
        want = a.copy()
        x = rl.tensor(a)
        a[:] = 55
        same(x, want)


def test_from_numpy_honours_strides_and_offset():
    for n, rng in rounds():
        a = whole(rng, n, 5)
        want = a.copy()
        x = rl.from_numpy(a[1:, 1::2].T)
        assert x.stride() == (2, 5)
        same(x * 2, want[1:, 1::2].T * 2)
        x.fill_(50)
        want[1:, 1::2] = 50
        np.testing.assert_array_equal(a, want)


def test_exported_array_is_not_recycled_after_its_tensor_dies():
    kept = []
    for n, rng in rounds():
        a = whole(rng, n)
        kept.append(((rl.tensor(a) * 2 + 1).numpy(), a * 2 + 1))
        gc.collect(0)
    for got, want in kept:
        np.testing.assert_array_equal(got, want)


def test_slice_of_an_exported_array_stays_shared_once_the_array_is_gone():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x = rl.tensor(a) + 1
        tail = x.numpy()[1:]
        x.mul_(2)
        np.testing.assert_array_equal(tail, (a[1:] + 1) * 2)
        tail[:] = 0
        assert x.sum().item() == (a[0] + 1) * 2


def test_write_through_numpy_spares_clones_and_copies():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x = rl.tensor(a)
        twin, copied = x.clone(), rl.empty(n).copy_(x)
        x.numpy()[:] = 4
        same(twin, a)
        same(copied, a)


def test_reused_batch_buffer_is_read_at_each_call():
    for n, _ in rounds(repeats=1):
        buffer = np.zeros(n, np.float32)
        x, kept = rl.from_numpy(buffer), []
        for i in range(4):
            buffer[:] = i
            kept.append(rl.cat([x.clone(), x.to(rl.float64), x[rl.arange(n)]]))
        same(rl.stack(kept), np.repeat(np.arange(4)[:, None], 3 * n, axis=1))


def test_array_of_a_gradient_follows_accumulation():
    for n, _ in rounds(repeats=1):
        x = rl.ones(n, requires_grad=True)
        (x * 2).sum().backward()
        shared = x.grad.numpy()
        (x * 3).sum().backward()
        np.testing.assert_array_equal(shared, np.full(n, 5))


def test_hot_product_sees_a_weight_changed_through_numpy():
    for n, rng in rounds(sizes=(3, 131), repeats=1):
        a, w = whole(rng, n, n), whole(rng, n, n)
        x, weight = rl.tensor(a), rl.tensor(w)
        for added in range(3):
            for _ in range(3):
                same(x @ weight, a @ (w + added))
            weight.numpy()[:] += 1
