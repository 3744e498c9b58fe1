"""0-d and empty tensors, sizes around vector widths, and indices out of range."""

import numpy as np
import pytest
from support import rounds, same, whole

import rushlight as rl
import rushlight.nn.functional as F

pytestmark = pytest.mark.usefixtures("every_mode")


def test_zero_dim_tensor_accepts_dim_zero_and_minus_one():
    for value in (1.5, -2.0, 0.0, 8.0):
        x = rl.tensor(value) * 2
        for dim in (0, -1):
            for y in (x.sum(dim), x.mean(dim), x.cumsum(dim), x.amax(dim)):
                same(y, value * 2)
            same(x.argmax(dim), 0)


def test_reductions_over_nothing_give_their_identity():
    for n, _ in rounds():
        x = rl.ones(n, 0) + 1
        same(x.sum(1), np.zeros(n))
        same(x.prod(1), np.ones(n))
        same(x.mean(1), np.full(n, np.nan))
        same((x > 0).all(1), np.ones(n, bool))
        same((x > 0).any(1), np.zeros(n, bool))
        same(x @ rl.ones(0, 2), np.zeros((n, 2)))


def test_max_of_nothing_raises():
    with pytest.raises(RuntimeError):
        (rl.ones(0) + 1).max().item()


def test_last_elements_are_computed_and_neighbours_untouched():
    for n, rng in rounds(sizes=(1, 3, 8, 15, 17, 33, 65, 131_071, 131_073), repeats=3):
        a = whole(rng, n + 2)
        x = rl.tensor(a)
        x[1:-1].mul_(2).add_(1)
        a[1:-1] = a[1:-1] * 2 + 1
        same(x, a)


def test_unused_vector_lanes_do_not_join_a_reduction():
    for n, rng in rounds(sizes=(3, 17, 33, 100_003), repeats=3):
        for dtype in (np.float32, np.int8):
            a = rng.integers(5, 100, n).astype(dtype)
            a[-1] = 2
            x = rl.tensor(a)
            assert (x.min().item(), (-x).max().item()) == (2, -2)
            assert x.argmin().item() == n - 1
            assert (x > 0).all().item()


def test_unused_vector_lanes_do_not_divide_by_zero():
    for n, rng in rounds(sizes=(1, 3, 5, 17, 100_003), repeats=3):
        a, b = rng.integers(-99, 99, (2, n)), rng.integers(1, 9, n)
        same(rl.tensor(a) % rl.tensor(b), a % b)


def test_index_out_of_range_raises_after_good_runs():
    for n, rng in rounds():
        a, index = whole(rng, n), rng.integers(-n, n, n)
        x = rl.tensor(a)
        same(x[rl.tensor(index)] * 2, a[index] * 2)
        for bad in (n, -n - 1):
            index[-1] = bad
            with pytest.raises(IndexError):
                (x[rl.tensor(index)] * 2).tolist()


def test_embedding_refuses_negative_ids():
    for n, rng in rounds():
        table, ids = whole(rng, 6, 2), rng.integers(0, 6, n)
        same(F.embedding(rl.tensor(ids), rl.tensor(table)), table[ids])
        ids[n // 2] = -1
        with pytest.raises(IndexError):
            F.embedding(rl.tensor(ids), rl.tensor(table)).sum().item()


def test_failed_op_leaves_other_unread_results_intact():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a)
        innocent = x * 3
        x.add_(1)
        with pytest.raises(IndexError):
            x[rl.tensor([0, n])].tolist()
        same(innocent, a * 3)
        same(x, a + 1)


def test_matrix_products_fill_the_edges_of_their_tiles():
    rng = np.random.default_rng(0)
    for m, k, n in [(1, 1, 1), (1, 65, 129), (129, 65, 1), (5, 1, 63), (7, 513, 17), (97, 33, 65)]:
        a, b, bias = whole(rng, m, k), whole(rng, k, n), whole(rng, n)
        same(rl.tensor(a) @ rl.tensor(b), a @ b)
        same(F.linear(rl.tensor(a), rl.tensor(b.T.copy()), rl.tensor(bias)), a @ b + bias)


def test_unused_vector_lanes_do_not_join_a_fused_sum():
    for n, _ in rounds(sizes=(1, 17, 4_099, 100_003), repeats=1):
        x = rl.tensor(np.zeros(n, np.float32))
        assert (x + 1).sum().item() == x.exp().sum().item() == (x == 0).sum().item() == n
        np.testing.assert_allclose((x - 200).softmax(0).numpy(), np.full(n, 1 / n), rtol=1e-5)


def test_the_first_of_equal_extremes_wins_across_lanes_and_threads():
    for n, _ in rounds(sizes=(7, 67, 300_007), repeats=1):
        x = rl.zeros(n)
        x[n // 3 :] = 1
        assert (x.argmax().item(), x.flip(0).argmin().item()) == (n // 3, n - n // 3)
        assert rl.full((n,), -float("inf")).argmax().item() == 0


def test_empty_batch_gives_zero_gradients():
    weight, bias = rl.ones(3, 5, requires_grad=True), rl.ones(3, requires_grad=True)
    F.linear(rl.ones(0, 5) + 1, weight, bias).softmax(1).sum().backward()
    same(weight.grad, np.zeros((3, 5)))
    same(bias.grad, np.zeros(3))


def test_huge_computed_index_raises_and_is_not_cut_to_32_bits():
    for n, rng in rounds(repeats=1):
        x = rl.tensor(whole(rng, n))
        for bad in (2**32, -(2**32), 2**62):
            with pytest.raises(IndexError):
                x[rl.arange(n) + bad].tolist()
            with pytest.raises(IndexError):
                x[rl.arange(n) + bad] = 0
                x.tolist()
