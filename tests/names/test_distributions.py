"""A distribution's results have the names of its parameters' batch and event dims."""

import numpy as np
import pytest
from distribution_cases import CASES, Parameters

import rushlight as rl

D = rl.distributions
BATCH = ("A", "B")
# Two of its dims have each size, so sizes do not tell their names.
FAMILIES = [name for name in CASES if name != "Reshaped"]


@pytest.fixture(autouse=True)
def _eager():
    with rl.lazy.mode("eager"):
        yield


def by_size(tensor):
    """Every case has the batch (A=2, B=3), and a dim of size 4 is its event or its classes."""
    names = []
    for dim, size in enumerate(tensor.shape):
        name = "A" if (dim, size) == (0, 2) and tensor.ndim > 1 else {3: "B", 4: "E"}.get(size)
        names.append(None if name in names else name)
    return tensor.rename(*names)


class Named:
    lib = rl

    def __init__(self):
        self.plain = Parameters(rl)

    def __getattr__(self, kind):
        return lambda *args: by_size(getattr(self.plain, kind)(*args))


def results(distribution, value):
    """Yield each result, with the number of dims before the batch's."""
    calls = [
        (0, lambda: distribution.sample()),
        (1, lambda: distribution.sample((5,))),
        (1, lambda: distribution.rsample((5,))),
        (1, lambda: distribution.expand((5, 2, 3)).sample()),
        (1, lambda: distribution.log_prob(value)),
        (1, lambda: distribution.cdf(value)),
        (1, lambda: distribution.icdf(rl.full_like(value, 0.3))),
        (1, lambda: distribution.enumerate_support()),
        *((0, lambda key=key: getattr(distribution, key)) for key in ("mean", "mode", "variance")),
        (0, distribution.entropy),
    ]
    for leading, call in calls:
        rl.manual_seed(0)
        try:
            yield leading, call()
        except NotImplementedError:
            continue


def check(named, names, plain):
    assert named.names == names
    np.testing.assert_array_equal(named.detach().numpy(), plain.detach().numpy())


def batch_of(name):
    return ("A", None) if name == "Binomial logits" else BATCH  # Its counts have no names.


@pytest.mark.parametrize("name", FAMILIES)
def test_results_have_the_names_of_the_batch(name):
    named, plain = CASES[name](D, Named()), CASES[name](D, Parameters(rl))
    value = plain.sample((5,))
    event = tuple("E" if size == 4 else None for size in plain.event_shape)
    if name == "LogisticNormal":
        event = ("E",)  # Resized.
    for (leading, ours), (_, theirs) in zip(
        results(named, value), results(plain, value), strict=True
    ):
        check(ours, ((None,) * leading + batch_of(name) + event)[: theirs.ndim], theirs)
    for each in (named, plain):
        check(each.log_prob(value.rename("S", *BATCH, ...)), ("S", *BATCH), plain.log_prob(value))
    with pytest.raises(RuntimeError, match="'Z'"):
        named.log_prob(value.rename("S", "Z", ...))


@pytest.mark.parametrize("first", FAMILIES)
def test_divergences(first):
    named, plain = CASES[first](D, Named()), CASES[first](D, Parameters(rl))
    for second in FAMILIES:
        other = CASES[second](D, Parameters(rl))
        try:
            expected = D.kl_divergence(plain, other), D.kl_divergence(other, plain)
        except NotImplementedError:
            continue
        if first != "Squashed":  # Its transforms hold tensors, whose names make them differ.
            check(D.kl_divergence(named, other), batch_of(first), expected[0])
            check(D.kl_divergence(other, named), batch_of(first), expected[1])


def test_parameters_and_values_must_match():
    square = rl.ones(3, 3, names=BATCH)
    for make in (
        lambda: D.Normal(square, square.t()),
        lambda: D.MultivariateNormal(square[0], scale_tril=square.tril()),
        lambda: D.LowRankMultivariateNormal(square[0], square.t(), square[:, 0]),
        lambda: D.OneHotCategorical(square[0]).log_prob(rl.eye(3, names=("B", "A"))),
    ):
        with pytest.raises(RuntimeError, match=r"'A'.*'B'|'B'.*'A'"):
            make()


def test_the_matrices_of_a_gaussian():
    loc, factor = rl.zeros(2, 3, names=("N", "E")), rl.ones(3, 3, names=("E", "R")).tril()
    for each in (
        D.MultivariateNormal(loc, factor @ factor.t().rename(None)),
        D.LowRankMultivariateNormal(loc, factor, rl.ones(3)),
    ):
        assert each.precision_matrix.names == each.scale_tril.names == ("N", "E", None)


@pytest.mark.parametrize(
    ("transform", "names"),
    [
        (D.AffineTransform(1, -2.5), ("N", "R", "C")),
        (D.identity_transform, ("N", "R", "C")),
        (D.StickBreakingTransform(), ("N", "R", "C")),
        (D.LowerCholeskyTransform(), ("N", "R", "C")),
        (D.PositiveDefiniteTransform(), ("N", "R", "C")),
        (D.CorrCholeskyTransform(), ("N", "R", None, None)),
        (D.ReshapeTransform((3, 3), (9,)), ("N", None)),
        (D.CatTransform([D.ExpTransform(), D.TanhTransform()], -1, [1, 2]), ("N", "R", "C")),
        (D.StackTransform([D.ExpTransform(), D.TanhTransform()]), ("N", "R", "C")),
    ],
)
def test_transforms(transform, names):
    plain = Parameters(rl).real(2, 3, 3)
    x = plain.rename("N", "R", "C")
    y = transform(x)
    check(y, names, transform(plain))
    assert transform.inv(y).names[0] == transform.codomain.check(y).names[0] == "N"
    try:
        expected = transform.log_abs_det_jacobian(plain, transform(plain))
    except NotImplementedError:
        return
    check(transform.log_abs_det_jacobian(x, y), x.names[: expected.ndim], expected)
