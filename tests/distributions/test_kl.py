import pytest
import torch
from distribution_cases import CASES, Parameters, with_gradients
from oracle import agree

import rushlight as rl

D = rl.distributions


def divergence(first, second):
    def program(lib):
        x, y = Parameters(lib, 0), Parameters(lib, 1)
        p, q = CASES[first](lib.distributions, x), CASES[second](lib.distributions, y)
        value = lib.distributions.kl_divergence(p, q)
        return (
            with_gradients(value, x.leaves + y.leaves) if value.isfinite().all() else value.detach()
        )

    return program


@pytest.mark.parametrize("first", CASES)
def test_every_pair_is_as_in_pytorch(first):
    for second in CASES:
        program = divergence(first, second)
        try:
            program(torch)
        except NotImplementedError:
            with pytest.raises(NotImplementedError):
                program(rl)
        else:
            agree(program, tolerance=1e-8)


@pytest.mark.parametrize(
    "pair",
    [
        lambda D, t: (D.Bernoulli(t([0.0, 1, 0.5] * 2)), D.Bernoulli(t([0.0, 1] * 3))),
        lambda D, t: (D.Categorical(t([0.0, 1, 1])), D.Categorical(t([[0.0, 1, 2], [1, 0, 1]]))),
        lambda D, t: (D.Uniform(t([0.2, 0.4]), 0.5), D.Pareto(0.3, 2.0)),
        lambda D, t: (D.Normal(t([0.0, 1]), 2), D.Normal(t([[0.0], [3]]), 1)),
    ],
)
def test_edges_and_broadcasting(pair):
    agree(
        lambda lib: lib.distributions.kl_divergence(*pair(lib.distributions, lib.tensor)),
        tolerance=1e-5,
    )


def test_masked_logits_give_finite_gradients():
    ours, theirs = (rl.tensor([-rl.inf, 0, x], requires_grad=True) for x in (1, 2))
    D.kl_divergence(D.Categorical(logits=ours), D.Categorical(logits=theirs)).backward()
    assert ours.grad.isfinite().all() and theirs.grad.isfinite().all() and ours.grad.any()


def test_the_most_specific_rule_wins():
    class Narrow(D.Normal):
        pass

    narrow, plain = Narrow(0, 1), D.Normal(0, 1)
    assert D.kl_divergence(narrow, plain) == 0
    D.register_kl(Narrow, D.Normal)(lambda p, q: "left")
    D.register_kl(D.Normal, Narrow)(lambda p, q: "right")
    assert (D.kl_divergence(narrow, plain), D.kl_divergence(plain, narrow)) == ("left", "right")
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Narrow, Narrow\)"):
        assert D.kl_divergence(narrow, narrow) == "left"


def test_a_users_exponential_family_gets_a_divergence():
    class Counts(D.ExponentialFamily):
        def __init__(self, rate):
            self.rate = rate
            super().__init__(rate.shape, validate_args=False)

        _natural_params = property(lambda self: (self.rate.log(),))

        def _log_normalizer(self, log_rate):
            return log_rate.exp()

    def found(family):
        x = Parameters(rl)
        value = D.kl_divergence(family(x.positive(2, 3)), family(x.positive(3)))
        return with_gradients(value, x.leaves)

    rl.testing.assert_close(found(Counts), found(D.Poisson))
