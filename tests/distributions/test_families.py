import copy
import pickle

import pytest
import torch
from counting import runtime_counters
from distribution_cases import CASES, Parameters, with_gradients
from oracle import agree, both_refuse
from scipy import stats

import rushlight as rl

D = rl.distributions
# PyTorch's gradients of gamma and beta samples are approximations, good to a few digits.
THROUGH_GAMMA = ["Gamma", "InverseGamma", "Chi2", "StudentT", "Beta", "Dirichlet"]
TOLERANCES = {(name, "rsample"): 5e-3 for name in THROUGH_GAMMA}
TOLERANCES["Multinomial", "entropy"] = 1e-6  # PyTorch takes one term in single precision.
QUERIES = {
    "mean": lambda d: d.mean,
    "mode": lambda d: d.mode.detach(),
    "variance": lambda d: d.variance,
    "stddev": lambda d: d.stddev,
    "entropy": lambda d: d.entropy(),
    "sample": lambda d: d.sample(),
    "samples": lambda d: d.sample([5, 2]),
    "rsample": lambda d: d.rsample((4,)),
    "log_prob": lambda d: d.log_prob(d.sample((4,))),
    "cdf": lambda d: d.cdf(d.sample((4,))).detach(),
    "icdf": lambda d: d.icdf(d.sample().new_tensor([0.02, 0.4, 0.9])),
    "values": lambda d: d.enumerate_support(),
    "unexpanded values": lambda d: d.enumerate_support(expand=False),
    "expanded": lambda d: (wide := d.expand((5, 2, 3))).log_prob(wide.sample((2,))),
}


def asked(name, query, dtype="float64"):
    def program(lib):
        x = Parameters(lib, dtype=dtype)
        distribution = CASES[name](lib.distributions, x)
        lib.manual_seed(1)
        return *with_gradients(query(distribution), x.leaves), lib.rand(2)

    return program


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(name, query):
    program = asked(name, QUERIES[query])
    try:
        program(torch)
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            program(rl)
    else:
        agree(program, tolerance=TOLERANCES.get((name, query), 1e-8))


@pytest.mark.parametrize("name", CASES)
def test_single_precision(name):
    agree(asked(name, QUERIES["log_prob"], "float32"), tolerance=1e-3)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("name", ["Normal", "Categorical logits", "Squashed", "MultivariateNormal"])
def test_compiled(name):
    agree(asked(name, QUERIES["log_prob"]), tolerance=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_descriptions_and_parameters_are_pytorchs(name):
    def described(lib):
        d = CASES[name](lib.distributions, Parameters(lib))
        flags = d.has_rsample, d.has_enumerate_support, d.support.is_discrete, d.support.event_dim
        return repr(d), repr(d.batch_shape), repr(d.event_shape), flags, list(d.arg_constraints)

    def parameters(lib):
        d = CASES[name](lib.distributions, Parameters(lib)).expand((4, 2, 3))
        return tuple(getattr(d, each) for each in d.arg_constraints)

    assert described(rl) == described(torch)
    agree(parameters, tolerance=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_copies_score_alike(name):
    original = CASES[name](D, Parameters(rl, grad=False))
    value = original.sample().clone()
    for twin in copy.deepcopy(original), pickle.loads(pickle.dumps(original)):
        assert rl.equal(twin.log_prob(value), original.log_prob(value))


def test_multinomial_entropy_has_double_precision():
    entropy = D.Multinomial(7, rl.tensor([0.2, 0.3, 0.5], dtype=rl.float64)).entropy()
    assert entropy.item() == pytest.approx(stats.multinomial(7, [0.2, 0.3, 0.5]).entropy(), 1e-12)


@pytest.mark.parametrize(
    "program",
    [
        lambda D, t: D.Normal(0, 1).log_prob(t(2)),
        lambda D, t: D.Normal(t(0.0), 2).sample((0, 2)),
        lambda D, t: D.Categorical(t([0.0, 1, 3])).entropy(),
        lambda D, t: D.Categorical(logits=t([-rl.inf, 1, 3])).entropy(),
        lambda D, t: D.Categorical(t([1.0, 2])).log_prob(t([[0.0], [1]])),
        lambda D, t: D.Categorical(t([1.0, 2])).sample(),
        lambda D, t: D.Bernoulli(t([0.0, 1])).log_prob(t([[0.0], [1]])),
        lambda D, t: D.Bernoulli(t([0.2, 0.5, 1])).mode,
        lambda D, t: D.Binomial(4, t([0.0, 1])).log_prob(t([[0.0], [4]])),
        lambda D, t: D.Binomial(4, 0.3).mean,
        lambda D, t: D.Geometric(t(1.0)).log_prob(t([0.0, 1])),
        lambda D, t: D.NegativeBinomial(0, t(0.5)).log_prob(t([0.0, 1])),
        lambda D, t: D.Poisson(t(0.0)).log_prob(t([0, 1])),
        lambda D, t: D.Multinomial(3, logits=t([-rl.inf, 0, 1])).log_prob(t([0.0, 1, 2])),
        lambda D, t: D.Gamma(1.0, 2.0).log_prob(0.0),
        lambda D, t: D.Beta(1.0, 2.0).log_prob(t([0.0, 1])),
        lambda D, t: D.Beta(t([0.5, 1, 0.5, 2]), t([0.7, 1, 2, 0.5])).mode,
        lambda D, t: D.Dirichlet(t([[0.2, 0.7, 0.5], [1, 1, 1], [3, 0.5, 2]])).mode,
        lambda D, t: D.Uniform(0, 1, validate_args=False).log_prob(t([-1.0, 0, 1])),
        lambda D, t: D.HalfNormal(1.0, validate_args=False).log_prob(t([-1.0, 0])),
        lambda D, t: D.StudentT(t([0.5, 1, 2, 3])).variance,
        lambda D, t: D.LogisticNormal(0.0, 1.0).sample(),
        lambda D, t: D.MultivariateNormal(t([0.0]), t([[2.0]])).log_prob(t([1.0])),
    ],
)
def test_edges(program):
    def seeded(lib):
        lib.manual_seed(0)
        return program(lib.distributions, lib.tensor)

    agree(seeded, tolerance=1e-5)


@pytest.mark.parametrize(
    "program",
    [
        lambda D, t: D.Normal(0, 0),
        lambda D, t: D.Normal(t([rl.nan]), 1),
        lambda D, t: D.Normal([0.0], 1),
        lambda D, t: D.Normal(0, 1).log_prob(0.5),
        lambda D, t: D.Normal(0, 1).log_prob(t(rl.nan)),
        lambda D, t: D.Normal(t([0.0, 1]), 1).log_prob(t([0.0, 1, 2])),
        lambda D, t: D.Normal(t([0.0, 1]), 1).expand((3,)),
        lambda D, t: D.Uniform(1, 1),
        lambda D, t: D.Uniform(0, 1).log_prob(t(2.0)),
        lambda D, t: D.Bernoulli(),
        lambda D, t: D.Bernoulli(0.5, 0.5),
        lambda D, t: D.Bernoulli(1.5),
        lambda D, t: D.Bernoulli(0.5).log_prob(t(0.5)),
        lambda D, t: D.Geometric(0.0),
        lambda D, t: D.Binomial(2.5, t(0.5)),
        lambda D, t: D.Binomial(t([1.0, 2]), t(0.5)).entropy(),
        lambda D, t: D.Categorical(t(1.0)),
        lambda D, t: D.Categorical(t([0.0, 0])),
        lambda D, t: D.Categorical(t([-1.0, 3])),
        lambda D, t: D.Categorical(logits=t([rl.nan, 3])),
        lambda D, t: D.Categorical(t([1.0, 3])).log_prob(t(2)),
        lambda D, t: D.OneHotCategorical(t([-1.0, 3])),
        lambda D, t: D.OneHotCategorical(t([1.0, 3])).log_prob(t([1.0, 1])),
        lambda D, t: D.Multinomial(t(3), t([1.0, 3])),
        lambda D, t: D.Beta(0.0, 1.0),
        lambda D, t: D.Dirichlet(t([1.0, 3])).log_prob(t([0.5, 0.6])),
        lambda D, t: D.Dirichlet(t([1.0, 3])).log_prob(t(1.0)),
        lambda D, t: D.HalfNormal(-1.0),
        lambda D, t: D.LogNormal(0, 1).log_prob(t(0.0)),
        lambda D, t: D.MultivariateNormal(t([0.0])),
        lambda D, t: D.MultivariateNormal(t([0.0, 0]), t([[1.0, 2], [2, 1]])),
        lambda D, t: D.MultivariateNormal(t([0.0, 0]), scale_tril=t([[1.0, 2], [0, 1]])),
        lambda D, t: D.LowRankMultivariateNormal(t([0.0, 0]), t([[1.0]]), t([1.0, 1])),
        lambda D, t: D.Independent(D.Normal(0, 1), 1),
        lambda D, t: D.TransformedDistribution(D.Normal(0, 1), D.SoftmaxTransform()),
        lambda D, t: D.TransformedDistribution(D.Normal(0, 1), [abs]),
        lambda D, t: D.MixtureSameFamily(D.Categorical(t([1.0, 1])), D.Normal(t([0.0] * 3), 1)),
    ],
)
def test_bad_arguments_raise(program):
    both_refuse(lambda lib: program(lib.distributions, lib.tensor))


def test_with_validation_off_nothing_is_read(compiled, monkeypatch):
    monkeypatch.setattr(D.Distribution, "_validate_args", True)
    D.Distribution.set_default_validate_args(False)
    policy = D.Normal(rl.ones(5) * 2, rl.ones(5).exp())
    score = policy.log_prob(policy.sample()) + policy.entropy()
    assert not runtime_counters()
    assert score.isfinite().all() and runtime_counters()
    with pytest.raises(ValueError, match="scale"):
        D.Normal(0, -1, validate_args=True)


def test_shared_mixture_weights_still_choose_for_each_of_the_batch():
    rl.manual_seed(0)
    components = D.Normal(rl.tensor([-9.0, 9]).expand(500, 2), 1)
    samples = D.MixtureSameFamily(D.Categorical(rl.ones(2)), components).sample()
    assert samples.shape == (500,) and 200 < (samples > 0).sum() < 300


def test_a_derived_parameter_first_read_without_grad_keeps_its_history():
    policy = D.Categorical(logits=rl.zeros(3, requires_grad=True))
    with rl.no_grad():
        policy.sample()
    assert policy.probs.requires_grad


def test_a_subclass_with_its_own_init_must_say_how_to_expand():
    class Squashed(D.TransformedDistribution):
        def __init__(self, loc):
            super().__init__(D.Normal(loc, 1), D.TanhTransform())

    class Expandable(Squashed):
        def expand(self, batch_shape, _instance=None):
            return super().expand(batch_shape, self._get_checked_instance(Expandable, _instance))

    with pytest.raises(NotImplementedError, match="its own expand"):
        Squashed(0.0).expand((2,))
    wide = Expandable(0.0).expand((2,))
    assert type(wide) is Expandable and wide.sample().shape == (2,)


def test_a_users_distribution_without_constraints_is_warned():
    class Bare(D.Distribution):
        pass

    with pytest.warns(UserWarning, match="arg_constraints"):
        Bare()


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Exponential", "Bernoulli", "Dirichlet"])
def test_an_exponential_familys_entropy_follows_from_its_normalizer(name):
    def entropy(method):
        x = Parameters(rl)
        return with_gradients(method(CASES[name](D, x)), x.leaves)

    rl.testing.assert_close(entropy(D.ExponentialFamily.entropy), entropy(QUERIES["entropy"]))
