"""Views and in-place writes: results are those of running each op in program order."""

import numpy as np
import pytest
from support import rounds, same, whole

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def test_unread_result_keeps_the_input_from_before_a_write():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a)
        before = x * 2
        x[1:].add_(100)
        after = x * 2
        same(after[1:], (a[1:] + 100) * 2)
        same(before, a * 2)


def test_view_and_base_stay_linked_after_both_were_read():
    for n, rng in rounds():
        a = whole(rng, 2, n)
        base = rl.tensor(a) + 1
        flat = base.view(-1)
        assert flat.sum().item() == base.sum().item() == (a + 1).sum()
        flat[n] = 77
        base[0].neg_()
        want = a + 1
        want[1, 0] = 77
        want[0] *= -1
        same(base, want)
        same(flat, want.ravel())


def test_copy_into_a_stepped_view_converts_and_reaches_the_base():
    for n, rng in rounds():
        a = whole(rng, n) + 0.5
        base = rl.zeros(2 * n, dtype=rl.int64)
        base[1::2].copy_(rl.tensor(a))
        want = np.zeros(2 * n, np.int64)
        want[1::2] = a.astype(np.int64)
        same(base, want)


def test_shift_through_a_clone_does_not_smear():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a)
        x[1:] = x[:-1].clone()
        same(x, np.concatenate([a[:1], a[:-1]]))


def test_overwriting_a_matrix_with_an_expression_of_its_transpose():
    for n, rng in rounds(sizes=(3, 331)):
        a = whole(rng, n, n)
        x = rl.tensor(a)
        x.copy_(x.t() * 2 + x)
        same(x, a.T * 2 + a)


def test_in_place_op_with_a_reduction_of_its_own_target():
    for n, rng in rounds():
        a = whole(rng, 3, n)
        x = rl.tensor(a)
        x.sub_(x.amax(dim=0, keepdim=True))
        same(x, a - a.max(axis=0, keepdims=True))


def test_copy_takes_the_source_as_it_was_at_the_call():
    for n, rng in rounds():
        a = whole(rng, n)
        source, target = rl.tensor(a), rl.zeros(n)
        target[:] = source[:]
        source.mul_(3)
        same(source, a * 3)
        same(target, a)


def test_neutral_arithmetic_returns_new_memory():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a)
        results = [x + 0, x * 1, x / 1.0, x**1, rl.cat([x]), x.repeat(1)]
        for y in results:
            y.add_(5)
        for y in results:
            same(y, a + 5)
        same(x, a)


def test_assigning_data_leaves_old_views_on_the_old_memory():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a)
        old = x.view(1, n)
        x.data.add_(1)
        x.data = x.data * 10
        x.add_(3)
        same(old[0], a + 1)
        same(x, (a + 1) * 10 + 3)


def test_reshape_aliases_only_when_strides_allow():
    for n, rng in rounds():
        a = whole(rng, 2, n)
        x = rl.tensor(a)
        alias, copied = x.reshape(-1), x.t().reshape(-1)
        x.zero_()
        same(alias, np.zeros(2 * n))
        same(copied, a.T.ravel())


def test_writes_with_no_defined_order_are_refused():
    for n, rng in rounds():
        x = rl.tensor(whole(rng, n))
        with pytest.raises(RuntimeError):
            x[1:].add_(x[:-1])
            x.tolist()
        with pytest.raises(RuntimeError):
            x.expand(3, n).add_(1)
            x.tolist()


def test_rows_swap_through_clones():
    for n, rng in rounds(repeats=2):
        a = whole(rng, 2, n)
        x = rl.tensor(a)
        x[0], x[1] = x[1].clone(), x[0].clone()
        same(x, a[::-1])


def test_overwriting_a_tensor_with_a_reordering_of_itself():
    for n, rng in rounds(repeats=2):
        a, order = whole(rng, n), rng.permutation(n)
        x = rl.tensor(a)
        x.copy_(x.flip(0))
        x.copy_(x[rl.tensor(order)])
        same(x, a[::-1][order])


def test_overwriting_an_operand_with_its_own_matrix_product():
    for n, rng in rounds(sizes=(3, 131), repeats=2):
        a = whole(rng, n, n)
        x = rl.tensor(a)
        x += x @ x
        same(x, a + a @ a)


def test_stencil_reads_its_neighbours_from_before_the_update():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x = rl.tensor(a)
        for _ in range(3):
            x[1:-1] += x[:-2] - x[2:]
            a[1:-1] += a[:-2] - a[2:]
        same(x, a)


def test_scaling_by_an_expression_of_the_first_element():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x = rl.tensor(a)
        x *= x[0] + 20
        same(x, a * (a[0] + 20))


def test_equal_expressions_and_clones_have_memory_of_their_own():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x = rl.tensor(a)
        first, second, twin, zeros, others = x * 2, x * 2, x.clone(), rl.zeros(n), rl.zeros(n)
        assert (first + second + zeros + others).sum().item() == 4 * a.sum()
        first[0], twin[1], zeros[2] = 50, 60, 70
        same(second, a * 2)
        same(x, a)
        same(others, np.zeros(n))


def test_index_changed_after_the_call_does_not_change_the_result():
    for n, rng in rounds(repeats=2):
        a, order = whole(rng, n), rng.permutation(n)
        x, index, target = rl.tensor(a), rl.tensor(order), rl.zeros(n)
        picked = x[index]
        target[index] = picked
        index.zero_()
        same(picked, a[order])
        same(target, a)
