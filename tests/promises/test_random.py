"""Random ops draw at the call, once. No test here depends on a particular generator."""

import itertools

import numpy as np
import pytest
from support import rounds, same

import rushlight as rl
import rushlight.nn.functional as F

pytestmark = pytest.mark.usefixtures("every_mode")


def test_draws_do_not_depend_on_the_order_they_are_read_in():
    for n, _ in rounds():
        rl.manual_seed(11)
        want = [rl.rand(n).numpy(), rl.randn(n).numpy(), rl.randint(99, (n,)).numpy()]
        rl.manual_seed(11)
        got = [rl.rand(n), rl.randn(n), rl.randint(99, (n,))]
        for i in (2, 0, 1):
            same(got[i], want[i])


def test_discarded_draw_still_advances_the_generator():
    for n, _ in rounds():
        rl.manual_seed(12)
        rl.rand(n).numpy()
        want = rl.rand(n).numpy()
        rl.manual_seed(12)
        rl.rand(n)
        same(rl.rand(n), want)


def test_reseeding_does_not_change_a_draw_that_is_still_unread():
    for n, _ in rounds():
        rl.manual_seed(13)
        want = rl.rand(n).numpy()
        rl.manual_seed(13)
        unread = rl.rand(n)
        rl.manual_seed(14)
        same(unread, want)


def test_identical_calls_draw_different_numbers_every_time():
    rl.manual_seed(15)
    seen = set()
    for n, _ in rounds(repeats=6):
        difference = (rl.rand(n) - rl.rand(n)).numpy()
        assert difference.any()
        assert difference.tobytes() not in seen
        seen.add(difference.tobytes())


def test_one_draw_has_one_value_for_all_its_users():
    for n, _ in rounds():
        noise = rl.rand(n)
        doubled, rows = noise * 2, noise.expand(3, n) + 0
        del noise
        same(rows * 2, np.tile(doubled.numpy(), (3, 1)))


def test_dropout_backward_uses_the_forward_mask():
    for n, _ in rounds(sizes=(64, 100_003)):
        x = rl.ones(n, requires_grad=True)
        y = F.dropout(x, p=0.5, training=True)
        y.sum().backward()
        same(y, x.grad.numpy())
        assert set(np.unique(x.grad.numpy())) == {0, 2}


def test_dropout_draws_a_new_mask_each_time_a_plan_is_reused():
    rl.manual_seed(16)
    x = rl.ones(100_003)
    masks = [F.dropout(x, 0.5).numpy() > 0 for _ in range(5)]
    for earlier, later in itertools.combinations(masks, 2):
        assert abs((earlier == later).mean() - 0.5) < 0.01


def test_dropout_mask_is_the_same_through_every_view_and_read_order():
    for n, _ in rounds(sizes=(9, 331), repeats=1):
        rl.manual_seed(17)
        want = F.dropout(rl.ones(n, n), 0.5).numpy()
        rl.manual_seed(17)
        y = F.dropout(rl.ones(n, n), 0.5)
        turned, part, sums = y.t() + 0, y[1::2, 3:] + 0, y.sum(0)
        del y
        same(part, want[1::2, 3:])
        same(turned, want.T)
        same(sums, want.sum(0))


def test_dropout_of_an_expanded_tensor_draws_for_every_element():
    rl.manual_seed(18)
    rows = F.dropout(rl.ones(10_003).expand(2, -1), 0.5).numpy()
    assert abs((rows[0] == rows[1]).mean() - 0.5) < 0.03


def test_restoring_the_state_replays_draws_that_were_never_read():
    for n, _ in rounds(repeats=1):
        state = rl.get_rng_state()
        first = F.dropout(rl.randn(n), 0.5)
        rl.set_rng_state(state)
        same(F.dropout(rl.randn(n), 0.5), first.numpy())
