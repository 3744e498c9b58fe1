import math

import numpy as np
import pytest

import rushlight as rl
import rushlight.nn.functional as F

N = 2**18


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("p", [0.0, 0.001, 0.1, 0.5, 0.9, 1.0])
def test_the_share_of_ones_is_the_probability(p):
    for flips in (
        F.dropout(rl.ones(N), p) == 0,
        rl.empty(N, dtype=rl.bool).bernoulli_(p),
        rl.bernoulli(rl.full((N,), p)),
        rl.empty(N // 4, 4, dtype=rl.int32).bernoulli_(rl.full((4,), p, dtype=rl.float64)),
    ):
        assert abs(flips.sum().item() - N * p) <= 4 * math.sqrt(N * p * (1 - p))


def test_masks_are_uncorrelated_with_themselves_and_each_other_at_every_shift():
    signs = [rl.empty(N).bernoulli_().numpy() * 2 - 1 for _ in range(4)]
    spectra = np.fft.rfft(signs)
    for other in spectra:
        correlations = np.fft.irfft(spectra[0] * other.conj()) / math.sqrt(N)
        assert abs(correlations[1:]).max() < 5.5  # In standard deviations, among N shifts.


@pytest.mark.parametrize("shape", [(), (5,), (3, 1, 7), (129, 67)])
def test_every_mode_gives_the_same_bits(shape):
    results = []
    for mode in ("eager", "auto", "compiled"):
        with rl.lazy.mode(mode):
            rl.manual_seed(4)
            x = rl.rand(shape)
            drawn = F.dropout(x, 0.3), F.dropout(x.transpose(0, -1), 0.3), rl.bernoulli(x)
            results.append([each.tolist() for each in (*drawn, x.bernoulli_(0.2))])
    assert results[0] == results[1] == results[2]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.bfloat16])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.t(), lambda x: x[:, ::2]])
def test_the_gradient_has_the_mask_and_scale_of_the_result(dtype, inplace, view):
    x = rl.ones(100, 90, dtype=dtype, requires_grad=True)
    source = view(x * 1)
    y = F.dropout(source, 0.75, inplace=inplace)
    y.sum().backward()
    assert (y is source) == inplace and y.dtype is dtype
    assert y.unique().tolist() == [0, 4]
    assert view(x.grad).tolist() == y.tolist()


def test_dropout_keeps_the_layout_and_nan():
    x = rl.full((4, 5, 6), math.nan).permute(2, 0, 1)
    y = rl.dropout(x, 0.5, train=True)
    assert y.stride() == x.stride() and y.isnan().all()


def test_dropout_that_is_off_returns_its_input_and_draws_nothing():
    x, state = rl.ones(3), rl.get_rng_state()
    assert F.dropout(x, 0.5, training=False) is x and F.dropout(x, 0) is x
    assert rl.equal(state, rl.get_rng_state())


@pytest.mark.usefixtures("compiled")
def test_a_new_key_or_probability_compiles_nothing():
    def step(p):
        x = rl.ones(5000, requires_grad=True)
        F.dropout(x * 2, p).sum().backward()
        return x.grad.sum().item()

    assert step(0.1) > 0
    rl.lazy.metrics.reset()
    assert step(0.3) != step(0.3)
    names = rl.lazy.metrics.counter_names()
    assert not [name for name in names if name == "UncachedCompile" or name.startswith("aten::")]


@pytest.mark.usefixtures("every_mode")
def test_bad_probabilities_raise():
    with pytest.raises(ValueError, match="between 0 and 1"):
        F.dropout(rl.ones(2), 1.5)
    with pytest.raises(RuntimeError, match="not a probability"):
        rl.ones(2).bernoulli_(-0.1)
    with pytest.raises(RuntimeError, match="not a probability"):
        rl.bernoulli(rl.ones(5000) * 2).tolist()
    with pytest.raises(RuntimeError, match="int64"):
        F.dropout(rl.ones(2, dtype=rl.int64))
