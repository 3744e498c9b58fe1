import numpy as np
import pytest
from oracle import agree, both_refuse
from scipy import special

import rushlight as rl

SHAPES = [1e-2, 0.1, 0.3, 1, 2.5, 40, 1e5]


def seeded(draw):
    """Return the samples, and what the generator gives next."""

    def program(lib):
        lib.manual_seed(4)
        return draw(lib), lib.randn(3, dtype=lib.float64)

    return program


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "draw",
    [
        lambda lib, x: lib.poisson(x * 30),
        lambda lib, x: lib.poisson((x * 1e4).t()),
        lambda lib, x: lib.poisson(x.round()),
        lambda lib, x: lib.poisson(x[0, 0], lib.Generator()),
        lambda lib, x: lib.poisson(x[:0]),
        lambda lib, x: lib.binomial((x * 90).floor(), x.flip(0)),
        lambda lib, x: lib.binomial((x.double() * 1e9).floor(), x[0].double()),
        lambda lib, x: lib.binomial(x.round() * 5, x.flip(0).round()),
        lambda lib, x: lib._standard_gamma(x * 3),
        lambda lib, x: lib._standard_gamma(x.round().t()),
        lambda lib, x: lib._sample_dirichlet(x * 2),
        lambda lib, x: lib._sample_dirichlet(x.t()[:, :3] / 100),
    ],
)
def test_a_seed_gives_pytorchs_samples(draw, dtype):
    program = seeded(lambda lib: draw(lib, lib.rand(41, 30, dtype=getattr(lib, dtype))))
    agree(program, tolerance=1e-7 if dtype == "float32" else 1e-12)


def quantile_slope(quantile, shape):
    step = shape * 1e-5
    return (quantile(shape + step) - quantile(shape - step)) / (2 * step)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_gamma_sample_moves_with_its_quantile(shape):
    rl.manual_seed(0)
    shapes = rl.full((200,), shape, dtype=rl.float64, requires_grad=True)
    samples = rl._standard_gamma(shapes)
    samples.sum().backward()
    share = special.gammainc(shape, samples.tolist())
    wanted = quantile_slope(lambda a: special.gammaincinv(a, share), shape)
    np.testing.assert_allclose(shapes.grad.tolist(), wanted, rtol=1e-4, atol=1e-290)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("first", SHAPES[1:])
@pytest.mark.parametrize("second", [0.5, 3, 1e4])
def test_a_dirichlet_sample_moves_with_the_quantiles_of_its_marginals(first, second):
    rl.manual_seed(0)
    shapes = rl.tensor([[first, second]] * 50, dtype=rl.float64, requires_grad=True)
    samples = rl._sample_dirichlet(shapes)[:, 0]
    samples.sum().backward()
    share = special.betainc(first, second, samples.tolist())
    by_first = quantile_slope(lambda a: special.betaincinv(a, second, share), first)
    by_second = quantile_slope(lambda b: special.betaincinv(first, b, share), second)
    wanted = np.stack([by_first, by_second], -1)
    np.testing.assert_allclose(shapes.grad.tolist(), wanted, rtol=1e-3, atol=1e-10)


def test_tiny_shapes_give_positive_samples_and_finite_gradients():
    shapes = rl.full((50, 3), 1e-4, requires_grad=True)
    samples = rl.stack([rl._standard_gamma(shapes), rl._sample_dirichlet(shapes)])
    samples.square().sum().backward()
    assert samples.min() > 0 and samples[1].max() < 1 and shapes.grad.isfinite().all()


def test_infinite_and_nan_parameters_do_not_hang():
    odd = rl.tensor([rl.inf, rl.nan])
    np.testing.assert_array_equal(rl._standard_gamma(odd).tolist(), odd.tolist())
    assert rl.binomial(odd, rl.tensor(0.5)).isnan().all()
    assert rl.poisson(odd[:1]).tolist() == [rl.inf]


def test_nothing_is_drawn_for_the_meta_device():
    before, x = rl.get_rng_state(), rl.empty(2**20, 2**20, device="meta")
    for each in rl.poisson(x), rl.binomial(x, x), rl._standard_gamma(x), rl._sample_dirichlet(x):
        assert (each.is_meta, each.shape, each.dtype) == (True, x.shape, x.dtype)
    assert rl.equal(before, rl.get_rng_state())


@pytest.mark.parametrize(
    "program",
    [
        lambda lib: lib.poisson(lib.tensor([1.0, -1])),
        lambda lib: lib.poisson(lib.tensor([lib.nan])),
        lambda lib: lib.poisson(lib.tensor([1])),
        lambda lib: lib.binomial(lib.tensor([1]), lib.ones(1)),
        lambda lib: lib.binomial(lib.ones(1).double(), lib.ones(1)),
        lambda lib: lib.binomial(lib.ones(2), lib.ones(3)),
        lambda lib: lib._standard_gamma(2.0),
    ],
)
def test_bad_arguments_raise(program):
    both_refuse(program)
