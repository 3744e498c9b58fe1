import numpy as np
import pytest
import torch

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_target")


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_half_widens_exactly(name):
    bits = np.arange(2**16).astype(np.int16)
    got = rl.tensor(bits).view(getattr(rl, name)).float().numpy()
    np.testing.assert_array_equal(
        got, torch.tensor(bits).view(getattr(torch, name)).float().numpy()
    )


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_narrowing_rounds_to_nearest_even(name):
    # Every tie of either type, with its two neighbours.
    ties = np.arange(0, 2**32, 2**12)
    x = np.concatenate([ties - 1, ties, ties + 1]).astype(np.uint32).view(np.float32)
    got = rl.tensor(x).to(getattr(rl, name)).float().numpy()
    np.testing.assert_array_equal(got, torch.tensor(x).to(getattr(torch, name)).float().numpy())


@pytest.mark.parametrize("name", ["uint8", "int8", "int64"])
def test_integer_ops_at_their_limits(name):
    info = np.iinfo(name)
    edges = np.array([info.min, info.min + 1, -1, 1, 2, 7, 8, 63, 64, info.max]).astype(name)
    a, b = (each.ravel() for each in np.meshgrid(edges, edges[edges != 0]))

    def results():
        x, y = rl.tensor(a), rl.tensor(b)
        trunc = x.div(y, rounding_mode="trunc")
        found = x // y, x % y, trunc, x << y, x >> y, x * y, x.abs(), x.maximum(y), x < y
        return [each.tolist() for each in found]

    with rl.lazy.mode("eager"):
        expected = results()
    assert results() == expected
