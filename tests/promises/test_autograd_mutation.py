"""Gradients through views, in-place ops and saved tensors."""

import numpy as np
import pytest
from support import rounds, same, whole

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def test_changing_a_saved_tensor_through_a_view_fails_backward():
    for n, rng in rounds():
        x = rl.tensor(whole(rng, n), requires_grad=True)
        scale = rl.tensor(whole(rng, n))
        with pytest.raises(RuntimeError, match=r"in-?place"):
            loss = (x * scale).sum()
            scale[:2] = 0
            loss.backward()
            x.grad.tolist()


def test_changing_a_tensor_that_backward_does_not_need_is_allowed():
    for n, rng in rounds():
        x = rl.tensor(whole(rng, n), requires_grad=True)
        h = x * 2
        loss = (h + 1).sum()
        h.mul_(5)
        (loss + h.sum()).backward()
        same(x.grad, np.full(n, 12))


def test_in_place_op_on_a_view_changes_the_gradient_of_the_base():
    for n, rng in rounds():
        x = rl.tensor(whole(rng, n), requires_grad=True)
        h = x.clone()
        h[::2].mul_(3)
        h[1] = 0
        h.sum().backward()
        want = np.ones(n)
        want[::2], want[1] = 3, 0
        same(x.grad, want)


def test_detached_alias_does_not_cut_the_gradient_of_a_mutated_tensor():
    for n, rng in rounds():
        a = whole(rng, n)
        x = rl.tensor(a, requires_grad=True)
        h = x * 3
        alias = h.detach()
        h.mul_(5)
        h.sum().backward()
        same(x.grad, np.full(n, 15))
        same(alias, a * 15)


def test_loss_read_after_the_step_is_the_loss_before_it():
    for n, rng in rounds():
        a = whole(rng, n)
        w = rl.tensor(a, requires_grad=True)
        optimizer = rl.optim.SGD([w], lr=0.25)
        losses = []
        for _ in range(3):
            optimizer.zero_grad(set_to_none=False)
            loss = (w * w).mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        shrink = 1 - 0.5 / n
        want = [(a.astype(np.float64) ** 2).mean() * shrink ** (2 * i) for i in range(3)]
        np.testing.assert_allclose([v.item() for v in losses], want, rtol=2e-6)


def test_two_leaves_never_share_one_gradient_buffer():
    for n, rng in rounds():
        x = rl.tensor(whole(rng, n), requires_grad=True)
        y = rl.tensor(whole(rng, n), requires_grad=True)
        (x + y).sum().backward()
        x.grad.mul_(7)
        same(y.grad, np.ones(n))
        same(x.grad, np.full(n, 7))


def test_repeated_indices_accumulate_their_gradients():
    for n, rng in rounds():
        index = rng.integers(0, 3, n)
        x = rl.zeros(4, requires_grad=True)
        x[rl.tensor(index)].sum().backward()
        same(x.grad, np.bincount(index, minlength=4))


def test_side_effects_of_a_custom_function_happen_once_and_in_order():
    class Marked(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x, log):
            ctx.log = log
            log.add_(1)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            ctx.log.mul_(10)
            return grad * 2, None

    for n, rng in rounds():
        x, log = rl.tensor(whole(rng, n), requires_grad=True), rl.zeros(n)
        y = Marked.apply(x, log)
        between = log.clone()
        y.sum().backward()
        same(log, np.full(n, 10))
        same(between, np.ones(n))
        same(x.grad, np.full(n, 2))


def test_changing_a_saved_result_fails_backward():
    for n, rng in rounds(repeats=1):
        y = rl.tensor(whole(rng, n), requires_grad=True).exp()
        y.detach()[0] = 0
        with pytest.raises(RuntimeError, match=r"in-?place"):
            y.sum().backward()


def test_backward_sees_a_write_through_data_made_before_it_and_not_one_after():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x, scale = rl.ones(n, requires_grad=True), rl.tensor(a)
        loss = (x * scale).sum()
        scale.data.add_(1)
        loss.backward()
        scale.zero_()
        same(x.grad, a + 1)
        assert loss.item() == a.sum()


def test_gradient_does_not_alias_the_tensor_given_to_backward():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x, seed = rl.zeros(n, requires_grad=True), rl.tensor(a)
        (x + 1).backward(seed)
        (x + 1).backward(seed)
        same(seed, a)
        same(x.grad, a * 2)


def test_earlier_view_follows_the_history_that_its_base_gains():
    for n, rng in rounds(repeats=2):
        a = whole(rng, n)
        x, base = rl.tensor(a, requires_grad=True), rl.zeros(2, n)
        column = base.t()[1:]
        base[1] = x * x
        column.sum().backward()
        same(x.grad, np.concatenate([[0], 2 * a[1:]]))


def test_in_place_product_differentiates_with_the_old_contents():
    for n, rng in rounds(repeats=2):
        a, b = whole(rng, n), whole(rng, n)
        x, y = rl.tensor(a, requires_grad=True), rl.tensor(b, requires_grad=True)
        (x + 1).mul_(y).sum().backward()
        same(y.grad, a + 1)
        same(x.grad, b)


def test_a_fill_through_an_expanded_view_cuts_the_gradient_there():
    leaf = rl.ones(4, requires_grad=True)
    x = leaf * 3
    x.expand(2, 4)[:, :3].fill_(5)
    x.sum().backward()
    assert (x.tolist(), leaf.grad.tolist()) == ([5, 5, 5, 3], [0, 0, 0, 3])
