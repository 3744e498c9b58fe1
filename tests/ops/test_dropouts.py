import numpy as np
import pytest
import torch
from nn_parity import functional_refuses, normal

import rushlight as rl
import rushlight.nn.functional as F

NAMES = ["dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"]


def outcomes(library, name, shape, **options):
    """Return the distinct results on ones, the dims along which they vary, and the gradient."""
    library.manual_seed(0)
    x = library.ones(shape, requires_grad=True)
    y = getattr(library.nn.functional, name)(x * 1, 0.3, True, **options)
    y.sum().backward()
    y, grad = y.detach().numpy(), x.grad.numpy()
    assert (grad != 0).tolist() == (y == y.max()).tolist()
    varies = [bool(np.ptp(y, dim).any()) for dim in range(y.ndim)]
    return [*np.unique(y), *np.unique(grad), *varies]


@pytest.mark.filterwarnings("ignore:dropout2d")
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    ("name", "rank"),
    [*zip(NAMES, (3, 4, 5, 3, 4)), ("dropout1d", 2), ("dropout2d", 3), ("dropout3d", 4)],
)
def test_what_is_dropped_together_and_what_replaces_it(name, rank, inplace):
    shape = (40, 10, 2, 2, 2)[:rank]
    ours, theirs = (outcomes(each, name, shape, inplace=inplace) for each in (rl, torch))
    assert ours == pytest.approx(theirs, rel=1e-6)


@pytest.mark.usefixtures("every_mode")
def test_alpha_dropout_keeps_the_mean_and_variance():
    rl.manual_seed(0)
    result = F.alpha_dropout(rl.tensor(normal(200, 200)), 0.4, True)
    assert (result.mean().item(), result.std().item()) == pytest.approx((0, 1), abs=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_the_extremes(name):
    x, drop = rl.ones((2,) * (3 if name == "dropout1d" else 4)), getattr(F, name)
    assert drop(x, 0.0, True) is x
    assert drop(x, 0.5, False) is x
    assert not drop(x, 1.0, True).any()
    assert drop(x, 1.0, True, True) is x
    assert not x.any()
    functional_refuses(name, normal(*x.shape), 1.5)


def test_top_level_forms():
    rl.manual_seed(0)
    result, kept = rl.native_dropout(rl.ones(100), 0.5, True)
    assert result.tolist() == (2.0 * kept).tolist()
    assert 30 < kept.sum() < 70
    for drop in (rl.dropout_, rl.feature_dropout_, rl.alpha_dropout_, rl.feature_alpha_dropout_):
        x = rl.ones(10, 10)
        assert drop(x, 0.5, train=True) is x
        assert len(set(x.flatten().tolist())) == 2
