import itertools

import numpy as np
import pytest

import rushlight as rl

# (rows, depth, columns): thin ones, edge tiles, and several blocks each way.
SIZES = [
    (1, 1, 1),
    (1, 37, 53),
    (3, 530, 19),
    (4, 9, 4200),
    (5, 1, 7),
    (61, 33, 1),
    (13, 1100, 150),
]
SIZES += [(1030, 17, 35), (110, 70, 600), (200, 800, 300), (1, 384, 701), (3, 256, 1030)]


def laid_out(array, kind):
    """The same values as a row-major, column-major or doubly strided tensor."""
    if kind == "rows":
        return rl.tensor(array)
    if kind == "columns":
        return rl.tensor(array.swapaxes(-1, -2)).mT
    return rl.tensor(array.repeat(2, -1).repeat(3, -2))[..., ::3, ::2]


def whole(seed, shape, dtype):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.usefixtures("every_target")
def test_every_layout_gives_the_exact_product(dtype):
    kinds = [("rows", "rows"), ("rows", "columns"), ("columns", "rows"), ("strided", "strided")]
    for (rows, depth, columns), (left, right) in itertools.product(SIZES, kinds):
        a, b = whole(0, (rows, depth), dtype), whole(1, (depth, columns), dtype)
        got = laid_out(a, left) @ laid_out(b, right)
        np.testing.assert_array_equal(got.numpy(), a @ b, f"{a.shape} {left}, {b.shape} {right}")


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.usefixtures("compiled")
def test_batches_broadcast_and_reach_their_epilogue(rows):
    a, b = whole(0, (3, 1, rows, 20), "float32"), whole(1, (5, 20, 33), "float32")
    shift = whole(2, (3, 1, 1, 33), "float32")
    got = (rl.tensor(a) @ rl.tensor(b) + rl.tensor(shift)).transpose(1, 2).contiguous()
    np.testing.assert_array_equal(got.numpy(), (a @ b + shift).swapaxes(1, 2))
    assert rl.lazy.metrics.counter_value("KernelLaunch") == 1


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.usefixtures("compiled")
def test_an_infinity_stays_in_its_own_row_and_column(rows):
    a, b = np.ones((rows, 11), np.float32), np.ones((11, 19), np.float32)
    b[-1, -1] = np.inf
    for right in ("rows", "columns"):
        assert (rl.tensor(a) @ laid_out(b, right)).tolist() == [[11] * 18 + [np.inf]] * rows
