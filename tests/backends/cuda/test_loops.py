import numpy as np
import pytest

import rushlight as rl

pytestmark = pytest.mark.usefixtures("compiled")


def whole(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_runs_of_any_length_and_alignment_leave_their_neighbours_alone(gpu, dtype):
    for length in range(2, 20):
        expected = np.zeros((3, 27), dtype)
        x = rl.tensor(expected, device=gpu)
        x[:, 2 : 2 + length] += 3
        expected[:, 2 : 2 + length] += 3
        assert x.tolist() == expected.tolist()


@pytest.mark.parametrize("shape", [(3, 5, 7), (300, 3, 2), (2, 1030, 3), (3, 2, 35001)], ids=str)
@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (0, 1, 2)], ids=str)
def test_reductions_along_any_dims(gpu, shape, dims):
    array = whole(*shape)
    x = rl.tensor(array, device=gpu)
    assert x.sum(dims).tolist() == array.sum(dims).tolist()
    assert (x - x.amax(dims, True)).tolist() == (array - array.max(dims, keepdims=True)).tolist()


def test_a_row_is_changed_in_place_only_after_its_team_has_read_it(gpu):
    array = whole(7, 600)
    x, totals = rl.tensor(array, device=gpu), rl.ones(7, 1, device=gpu)
    rl.lazy.mark_step()
    x.mul_(totals)
    totals += x.sum(1, True)
    x -= totals
    assert x.tolist() == (array - array.sum(1, keepdims=True) - 1).tolist()


@pytest.mark.parametrize("dtype", [rl.int8, rl.bfloat16, rl.float32, rl.int64], ids=str)
@pytest.mark.parametrize("reduce", ["sum", "amax"])
def test_a_scatter_loses_no_repeated_index(gpu, dtype, reduce):
    def run(device):
        values = rl.tensor(whole(50, 5), device=device).to(dtype)
        index = rl.tensor(whole(50, 5) % 3, device=device).long()
        return values.new_zeros(3, 5).scatter_reduce(0, index, values, reduce).tolist()

    assert run(gpu) == run("cpu")


def test_deterministic_scatters_take_their_indices_in_order(gpu):
    values = rl.tensor([[2.0**30, 1], [1, 2], [-(2.0**30), 3], [1, 4]], device=gpu)
    index = rl.zeros(4, dtype=rl.int64, device=gpu)
    try:
        rl.use_deterministic_algorithms(True)
        added = values.new_zeros(1, 2).index_add(0, index, values)
        put = values.new_zeros(1, 2).index_put((index,), values)
    finally:
        rl.use_deterministic_algorithms(False)
    assert added.tolist() == [[1, 10]] and put.tolist() == [[1, 4]]


def test_integers_wrap_and_never_trap(gpu):
    def run(device):
        x = rl.tensor([-(2**31), 2**31 - 1, -7, 7], dtype=rl.int32, device=device)
        y = rl.tensor([-1, 2, 40, -2], dtype=rl.int32, device=device)
        results = x + x, x * y, -x, x.abs(), x // y, x % y, x << y, x >> y, rl.gcd(x, y)
        return [each.tolist() for each in (*results, x.byte() >> y.byte(), x.char() * y.char())]

    assert run(gpu) == run("cpu")
