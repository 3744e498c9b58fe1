"""One small batch of each distribution, built alike in either library."""

import numpy as np


class Parameters:
    """Makes seeded leaves, and remembers them so that gradients can be compared."""

    def __init__(self, lib, seed=0, dtype="float64", grad=True):
        self.lib, self.dtype, self.leaves = lib, getattr(lib, dtype), []
        self.rng, self.grad = np.random.default_rng(seed), grad

    def leaf(self, array):
        self.leaves.append(self.lib.tensor(array, dtype=self.dtype, requires_grad=self.grad))
        return self.leaves[-1]

    def between(self, low, high, *shape):
        return self.leaf(self.rng.uniform(low, high, shape))

    def real(self, *shape):
        return self.between(-2, 2, *shape)

    def positive(self, *shape):
        return self.between(0.6, 4, *shape)

    def unit(self, *shape):
        return self.between(0.1, 0.9, *shape)

    def lower(self, *shape):
        return self.real(*shape, shape[-1]).tril(-1) + self.positive(*shape).diag_embed()

    def definite(self, *shape):
        factor = self.lower(*shape)
        return factor @ factor.mT


def squashed(D, x):
    steps = [D.TanhTransform(cache_size=1), D.AffineTransform(1, -x.positive(2, 1))]
    return D.TransformedDistribution(D.Normal(x.real(3), x.unit(3)), steps)


def reshaped(D, x):
    steps = [D.ReshapeTransform((2, 3), (6,)), D.StickBreakingTransform()]
    return D.TransformedDistribution(D.Normal(x.real(2, 3, 2, 3), x.unit(3)), steps)


def mixture(D, x, components):
    return D.MixtureSameFamily(D.Categorical(logits=x.real(2, 3, 4)), components)


# Each has the batch shape (2, 3).
CASES = {
    "Normal": lambda D, x: D.Normal(x.real(2, 3), x.positive(3)),
    "Laplace": lambda D, x: D.Laplace(x.real(2, 3), x.positive(3)),
    "Cauchy": lambda D, x: D.Cauchy(x.real(2, 3), x.positive(3)),
    "Gumbel": lambda D, x: D.Gumbel(x.real(2, 3), x.positive(3)),
    "LogNormal": lambda D, x: D.LogNormal(x.real(2, 3), x.unit(3)),
    "LogisticNormal": lambda D, x: D.LogisticNormal(x.real(2, 3, 4), x.unit(4)),
    "StudentT": lambda D, x: D.StudentT(x.positive(2, 3), x.real(3), 1.5),
    "Uniform": lambda D, x: D.Uniform(x.between(-0.1, 0.3, 2, 3), x.between(0.7, 1.1, 3)),
    "Exponential": lambda D, x: D.Exponential(x.positive(2, 3)),
    "Gamma": lambda D, x: D.Gamma(x.positive(2, 3), x.positive(3)),
    "InverseGamma": lambda D, x: D.InverseGamma(x.positive(2, 3), x.positive(3)),
    "Chi2": lambda D, x: D.Chi2(x.positive(2, 3)),
    "Beta": lambda D, x: D.Beta(x.positive(2, 3), x.positive(3)),
    "Dirichlet": lambda D, x: D.Dirichlet(x.positive(2, 3, 4)),
    "HalfNormal": lambda D, x: D.HalfNormal(x.positive(2, 3)),
    "HalfCauchy": lambda D, x: D.HalfCauchy(x.positive(2, 3)),
    "Weibull": lambda D, x: D.Weibull(x.positive(2, 3), x.positive(3)),
    "Pareto": lambda D, x: D.Pareto(x.between(0.05, 0.3, 3), x.positive(2, 3)),
    "Bernoulli": lambda D, x: D.Bernoulli(x.unit(2, 3)),
    "Bernoulli logits": lambda D, x: D.Bernoulli(logits=x.real(2, 3)),
    "Binomial": lambda D, x: D.Binomial(30, x.unit(2, 3)),
    "Binomial logits": lambda D, x: D.Binomial(x.lib.tensor([5, 5, 5]), logits=x.real(2, 1)),
    "Geometric": lambda D, x: D.Geometric(x.unit(2, 3)),
    "Geometric logits": lambda D, x: D.Geometric(logits=x.real(2, 3)),
    "NegativeBinomial": lambda D, x: D.NegativeBinomial(x.positive(3), x.unit(2, 3)),
    "Poisson": lambda D, x: D.Poisson(x.between(1, 20, 2, 3)),
    "Categorical": lambda D, x: D.Categorical(x.positive(2, 3, 4)),
    "Categorical logits": lambda D, x: D.Categorical(logits=x.real(2, 3, 4)),
    "OneHotCategorical": lambda D, x: D.OneHotCategorical(x.positive(2, 3, 4)),
    "StraightThrough": lambda D, x: D.OneHotCategoricalStraightThrough(logits=x.real(2, 3, 4)),
    "Multinomial": lambda D, x: D.Multinomial(7, x.positive(2, 3, 4)),
    "RelaxedBernoulli": lambda D, x: D.RelaxedBernoulli(x.unit(), logits=x.real(2, 3)),
    "RelaxedOneHot": lambda D, x: D.RelaxedOneHotCategorical(x.positive(), x.unit(2, 3, 4)),
    "MultivariateNormal": lambda D, x: D.MultivariateNormal(x.real(2, 3, 4), x.definite(4)),
    "MultivariateNormal precision": lambda D, x: D.MultivariateNormal(
        x.real(3, 4), precision_matrix=x.definite(2, 1, 4)
    ),
    "MultivariateNormal factor": lambda D, x: D.MultivariateNormal(
        x.real(2, 1, 4), scale_tril=x.lower(3, 4)
    ),
    "LowRank": lambda D, x: D.LowRankMultivariateNormal(
        x.real(2, 1, 4), x.real(3, 4, 2), x.positive(4)
    ),
    "Independent": lambda D, x: D.Independent(D.Normal(x.real(2, 3, 4, 2), x.positive(2)), 2),
    "Mixture": lambda D, x: mixture(D, x, D.Normal(x.real(2, 3, 4), x.positive(4))),
    "Mixture of vectors": lambda D, x: mixture(D, x, D.Dirichlet(x.positive(2, 3, 4, 5))),
    "Squashed": squashed,
    "Reshaped": reshaped,
}


def with_gradients(value, leaves):
    """Return ``value``, and the gradients of a weighted sum of its finite elements."""
    if not value.requires_grad:
        return (value,)
    weights = value.new_tensor(np.arange(value.numel()) % 5 - 1.5).view(value.shape)
    (value.where(value.isfinite(), 0) * weights).sum().backward()
    return value, *(x.new_zeros(x.shape) if x.grad is None else x.grad for x in leaves)
