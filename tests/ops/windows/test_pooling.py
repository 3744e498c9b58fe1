import random

import numpy as np
import pytest
from oracle import agree, both_refuse, floats

import rushlight as rl


@pytest.fixture(params=["eager", "compiled"], autouse=True)
def both_modes(request):
    with rl.lazy.mode(request.param):
        yield


def random_window(rng):
    rank = rng.choice([1, 2, 2, 3])
    size, stride = ([rng.randint(1, 4) for _ in range(rank)] for _ in range(2))
    padding = [rng.randint(0, each // 2) for each in size]
    shape = [2] * rng.randint(0, 1) + [3] + [2 * each + rng.randint(0, 4) for each in size]
    return rank, shape, (size, stride, padding)


@pytest.mark.parametrize("seed", range(12))
def test_maxima_with_ties_and_specials(seed):
    rng = random.Random(seed)
    rank, shape, window = random_window(rng)
    dilation, ceil_mode = rng.choice([1, 1, 2]), rng.random() < 0.5
    data = floats(*shape).round()
    data[data == 2], data[data == -1] = np.nan, -np.inf

    def function(lib, x):
        return getattr(lib.nn.functional, f"max_pool{rank}d")(x, *window, dilation, ceil_mode, True)

    agree(function, data, grad=True)


@pytest.mark.parametrize("seed", range(12))
def test_averages(seed):
    rng = random.Random(seed)
    rank, shape, window = random_window(rng)
    options = [rng.random() < 0.5, rng.random() < 0.5] + [rng.choice([None, 7])] * (rank > 1)

    def function(lib, x):
        return getattr(lib.nn.functional, f"avg_pool{rank}d")(x, *window, *options)

    agree(function, floats(*shape), grad=True, tolerance=1e-6)


CALLS = [
    "max_pool2d(x, 3, 2, 1)",
    "avg_pool2d(x, 3, 2, 1, True, False)",
    "lp_pool2d(x, 2, 3, 2)",
    "adaptive_avg_pool2d(x, (4, None))",
    "adaptive_max_pool2d(x, (4, 12))",
    "fractional_max_pool2d(x, 2, (5, 3), _random_samples=x[..., 0, :2].detach().sigmoid())",
    "max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)",
    "unfold(x, (2, 3), 2, 1, (1, 2))",
    "fold(x.flatten(1, 2), (5, 5), 3)",
]


@pytest.mark.parametrize("call", CALLS)
def test_second_derivatives(call):
    def slope(lib, x):
        y = eval(f"F.{call}", {"F": lib.nn.functional, "x": x})
        return y, *lib.autograd.grad(y.sin().sum(), x, create_graph=True)

    agree(slope, floats(2, 3, 9, 9, dtype=np.float64), grad=True, tolerance=1e-10)


@pytest.mark.parametrize("call", CALLS[:2] + CALLS[3:5])
def test_large_strided_halves(call):
    def function(lib, x):
        x = x.bfloat16().permute(0, 3, 1, 2)[..., 1::2]
        return eval(f"F.{call}", {"F": lib.nn.functional, "x": x}).float()

    agree(function, floats(4, 41, 70, 19), tolerance=1e-2)


def test_a_result_can_be_changed_in_place():
    agree(lambda lib, x: lib.max_pool2d(x, 2).relu_(), floats(2, 3, 5, 4), grad=True)


@pytest.mark.parametrize(
    "call",
    [
        "max_pool2d(x[0, 0], 2)",
        "max_pool2d(x, 2, padding=2)",
        "max_pool2d(x, 7)",
        "max_pool2d(x, 2, 0)",
        "max_pool2d(x[:, :0], 2)",
        "avg_pool2d(x, 2, divisor_override=0)",
        "adaptive_avg_pool2d(x, (1, 2, 3))",
        "fractional_max_pool2d(x, 2)",
        "fractional_max_pool2d(x, 2, 5)",
        "unfold(x, 6)",
        "fold(x[0], 4, 2)",
        "max_unpool2d(x, x.long() * 100, 2).tolist()",
    ],
)
def test_bad_arguments(call):
    both_refuse(lambda lib: eval(f"F.{call}", {"F": lib.nn.functional, "x": lib.ones(2, 3, 5, 5)}))
