import pickle

import pytest
import torch
from distribution_cases import Parameters, with_gradients
from oracle import agree, both_refuse

import rushlight as rl

D = rl.distributions
SIMPLE = "Exp Sigmoid Tanh Softplus Softmax Abs StickBreaking CorrCholesky LowerCholesky"
TRANSFORMS = {
    **{name: lambda D, x, name=name: getattr(D, name + "Transform")() for name in SIMPLE.split()},
    "PositiveDefinite": lambda D, x: D.PositiveDefiniteTransform(),
    "Affine": lambda D, x: D.AffineTransform(1, -2.5),
    "Affine of events": lambda D, x: D.AffineTransform(x.real(3), x.real(3, 3), event_dim=1),
    "Power": lambda D, x: D.PowerTransform(x.real(3)),
    "Reshape": lambda D, x: D.ReshapeTransform((3, 3), (9,)),
    "Independent": lambda D, x: D.IndependentTransform(D.ExpTransform(), 2),
    "Identity": lambda D, x: D.identity_transform,
    "Inverse": lambda D, x: D.SigmoidTransform().inv,
    "Compose": lambda D, x: D.ComposeTransform(
        [D.TanhTransform(), D.ReshapeTransform((3, 3), (9,)), D.StickBreakingTransform()]
    ),
    "Cat": lambda D, x: D.CatTransform([D.ExpTransform(), D.TanhTransform()], -1, [1, 2]),
    "Stack": lambda D, x: D.StackTransform([D.ExpTransform(), D.TanhTransform()]),
    "Cdf": lambda D, x: D.CumulativeDistributionTransform(D.Normal(x.real(3), 1)),
}
CONSTRAINTS = {
    "real": lambda c: c.real,
    "real_vector": lambda c: c.real_vector,
    "positive": lambda c: c.positive,
    "greater_than_eq": lambda c: c.greater_than_eq(2),
    "less_than": lambda c: c.less_than(-1.0),
    "unit_interval": lambda c: c.unit_interval,
    "half_open_interval": lambda c: c.half_open_interval(-1, 3),
    "simplex": lambda c: c.simplex,
    "corr_cholesky": lambda c: c.corr_cholesky,
    "lower_cholesky": lambda c: c.lower_cholesky,
    "positive_definite": lambda c: c.positive_definite,
    "positive_semidefinite": lambda c: c.positive_semidefinite,
    "independent": lambda c: c.independent(c.positive, 2),
    "cat": lambda c: c.cat([c.positive, c.unit_interval], -1, [2, 1]),
    "stack": lambda c: c.stack([c.positive, c.less_than(0)]),
    "boolean": lambda c: c.boolean,
    "one_hot": lambda c: c.one_hot,
    "positive_integer": lambda c: c.positive_integer,
    "integer_interval": lambda c: c.integer_interval(0, 1),
    "multinomial": lambda c: c.multinomial(1),
    "lower_triangular": lambda c: c.lower_triangular,
    "square": lambda c: c.square,
    "symmetric": lambda c: c.symmetric,
}


def agree_or_both_lack(program):
    try:
        program(torch)
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            program(rl)
    else:
        agree(program, tolerance=1e-8)


@pytest.mark.parametrize(
    "query",
    [
        lambda t, x: t(x),
        lambda t, x: t.inv(t(x)),
        lambda t, x: t.log_abs_det_jacobian(x, t(x)),
        lambda t, x: t.inv.log_abs_det_jacobian(t(x), x),
        lambda t, x: t.with_cache()(x),
        lambda t, x: x.detach() * t.sign,
    ],
)
@pytest.mark.parametrize("name", TRANSFORMS)
def test_values_and_gradients_are_pytorchs(name, query):
    def program(lib):
        x = Parameters(lib)
        transform = TRANSFORMS[name](lib.distributions, x)
        return with_gradients(query(transform, x.unit(2, 3, 3)), x.leaves)

    agree_or_both_lack(program)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_descriptions_are_pytorchs(name):
    def described(lib):
        t = TRANSFORMS[name](lib.distributions, Parameters(lib))
        shape = t.forward_shape((2, 3, 3))
        sides = t.domain.event_dim, t.codomain.event_dim, repr(t.domain), repr(t.inv.domain)
        return repr(t), t.bijective, sides, tuple(shape), tuple(t.inverse_shape(shape))

    assert described(rl) == described(torch)


def test_a_scale_that_is_broadcast_over_an_event_counts_for_each_element():
    doubling, x = D.AffineTransform(0, rl.tensor([2.0]), event_dim=1), rl.ones(3)
    assert doubling.log_abs_det_jacobian(x, doubling(x)).exp().item() == pytest.approx(8)


def test_a_cache_inverts_what_has_saturated():
    x = rl.tensor([30.0])
    for cached in D.TanhTransform(1), D.ComposeTransform([D.TanhTransform()]).with_cache():
        assert cached.inv(cached(x)) is x
    assert D.TanhTransform().inv(x.tanh()).isinf()


def test_inverses_and_equality():
    exp = D.ExpTransform()
    inverse = exp.inv
    assert exp.inv is inverse and inverse.inv is exp and inverse != exp
    assert pickle.loads(pickle.dumps(inverse)) == D.ExpTransform().inv
    assert D.AffineTransform(rl.ones(2), 2) == D.AffineTransform(rl.ones(2), 2)
    assert D.AffineTransform(rl.ones(2), 2) != D.AffineTransform(rl.ones(2), 3)


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_accept_what_pytorchs_do(name):
    def program(lib):
        constraint, x = CONSTRAINTS[name](lib.distributions.constraints), Parameters(lib)
        values = x.real(2, 3, 3), x.lower(2, 3), x.definite(2, 3), lib.eye(3).expand(2, 3, 3)
        return tuple(map(constraint.check, values))

    agree(program)
    ours, theirs = (CONSTRAINTS[name](lib.distributions.constraints) for lib in (rl, torch))
    assert (repr(ours), ours.is_discrete) == (repr(theirs), theirs.is_discrete)


@pytest.mark.parametrize("registry", ["biject_to", "transform_to"])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_registries_map_onto_the_constraint(name, registry):
    def program(lib):
        constraint = CONSTRAINTS[name](lib.distributions.constraints)
        result = getattr(lib.distributions, registry)(constraint)(Parameters(lib).real(2, 3, 3))
        assert constraint.check(result).all()
        return result

    agree_or_both_lack(program)


@pytest.mark.parametrize("diag", [-2, -1, 0])
def test_triangles_pack_and_unpack(diag):
    def program(lib):
        utils = lib.distributions.utils
        packed = utils.tril_matrix_to_vec(Parameters(lib).real(2, 4, 4), diag)
        return packed, utils.vec_to_tril_matrix(packed, diag)

    agree(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda D: D.ExpTransform(2),
        lambda D: D.ReshapeTransform((2,), (3,)),
        lambda D: D.ReshapeTransform((2,), (2, 1)).forward_shape((3,)),
        lambda D: D.ReshapeTransform((2,), (2, 1)).event_dim,
        lambda D: D.CorrCholeskyTransform().forward_shape((4,)),
        lambda D: D.biject_to.register(int, abs),
        lambda D: D.constraints.dependent.event_dim,
        lambda D: D.Uniform.support.check(0),
    ],
)
def test_bad_arguments_raise(program):
    both_refuse(lambda lib: program(lib.distributions))
