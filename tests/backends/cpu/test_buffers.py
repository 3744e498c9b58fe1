import pytest
from counting import counted

import rushlight as rl
from rushlight._backends.cpu import buffers

pytestmark = pytest.mark.usefixtures("compiled")


def test_a_repeated_step_allocates_nothing_new():
    def step(x):
        x = (x @ x).softmax(1)
        rl.lazy.mark_step()
        return x

    x = step(step(step(rl.ones(200, 200))))
    with counted() as counts:
        for _ in range(5):
            x = step(x)
    assert counts["BufferAllocate"] == 0


def test_memory_that_an_array_still_shows_is_not_lent_again():
    x = rl.full((10_000,), 3.0)
    seen = x._storage.read(x._layout)
    del x
    for _ in range(3):
        assert rl.full((10_000,), 5.0).tolist()[0] == 5
    assert seen[0] == 3


def test_spare_memory_shrinks_once_plans_need_less():
    large = [rl.ones(2**23) for _ in range(5)]
    rl.lazy.mark_step()
    del large
    for _ in range(40):
        rl.ones(3).tolist()
    assert sum(size * len(loans) for size, loans in buffers._spare.items()) <= 64 * 2**20
