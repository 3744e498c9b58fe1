"""Jacobians, Hessians and their products, against PyTorch."""

import numpy as np
import pytest
import torch
from oracle import assert_values, both_raise, floats

import rushlight as rl

VECTORS = {
    "one to one": (lambda x: x.sin() * x.sum(), [(2, 3)]),
    "two to two": (lambda x, y: ((x @ y).tanh(), (y * y).sum()), [(2, 3), (3,)]),
    "with constants": (lambda x, y: (x * 2, x.detach().exp()), [(2,), ()]),
    "identity": (lambda x: (x,), [(2,)]),
}
SCALARS = {
    "one": (lambda x: (x.sin() * x.sum()).sum(), [(2, 2)]),
    "two": (lambda x, y: (x @ y).tanh().sum()[None], [(2, 3), (3,)]),
    "linear and unused": (lambda x, y, z: (x**3).sum() + y, [(2,), (), (1,)]),
}
CASES = [
    *((name, VECTORS, case) for name in ("vjp", "jvp", "jacobian") for case in VECTORS),
    *((name, SCALARS, case) for name in ("vhp", "hvp", "hessian") for case in SCALARS),
]


def leaves(nested):
    return [x for each in nested for x in leaves(each)] if type(nested) is tuple else [nested]


def mapped(function, nested):
    return tuple(mapped(function, x) for x in nested) if type(nested) is tuple else function(nested)


def outcome(library, name, function, shapes, create_graph):
    given = [library.tensor(floats(*x, dtype=np.float64), requires_grad=True) for x in shapes]
    inputs = tuple(given) if len(given) > 1 else given[0]
    like = function(*given) if name == "vjp" else inputs
    vector = [mapped(lambda x: x.detach().cos(), like)] if name.endswith("p") else []
    with library.no_grad():
        compute = getattr(library.autograd.functional, name)
        result = compute(function, inputs, *vector, create_graph=create_graph)
    if not create_graph:
        assert not any(each.requires_grad for each in leaves(result))
        return result
    total = sum((each * each).sum() for each in leaves(result)) + given[0].sum()
    return result, library.autograd.grad(total, given, materialize_grads=True)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("name", "table", "case"), CASES, ids=lambda x: x if type(x) is str else ""
)
def test_results_and_their_nesting_agree_with_pytorch(name, table, case, create_graph):
    ours, theirs = (outcome(lib, name, *table[case], create_graph) for lib in (rl, torch))
    assert mapped(lambda x: tuple(x.shape), ours) == mapped(lambda x: tuple(x.shape), theirs)
    for mine, expected in zip(leaves(ours), leaves(theirs)):
        assert_values(mine, expected, 1e-12)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_a_vectorized_jacobian_is_the_same(strategy):
    x = rl.tensor([1.0, 2.0])
    found = rl.autograd.functional.jacobian(lambda x: x * x[0], x, False, False, True, strategy)
    assert found.tolist() == [[2, 0], [2, 1]]


def test_one_tensor_given_twice_is_two_inputs():
    x = rl.tensor(3.0, requires_grad=True)
    found = rl.autograd.functional.jacobian(lambda a, b: a * b * b, (x, x), create_graph=True)
    assert [each.item() for each in found] == [9, 18]


@pytest.mark.parametrize("name", ["vjp", "jvp", "jacobian", "vhp", "hvp", "hessian"])
def test_strict_refuses_what_is_independent(name):
    def strictly(library, function, **options):
        inputs = library.ones(1), library.ones(1)
        vector = {"v": inputs} if name in ("jvp", "vhp", "hvp") else {}
        compute = getattr(library.autograd.functional, name)
        return compute(function, inputs, **vector, strict=True, **options)

    strictly(rl, lambda x, y: (x * y).exp(), create_graph=True)
    both_raise(RuntimeError, lambda lib: strictly(lib, lambda x, y: x.exp()))
    both_raise(RuntimeError, lambda lib: strictly(lib, lambda x, y: x.detach()))
    if "h" in name:
        both_raise(RuntimeError, lambda lib: strictly(lib, lambda x, y: x + y))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda f, x: f.jacobian(abs, [x])),
        (TypeError, lambda f, x: f.jacobian(lambda x: 1.0, x)),
        (RuntimeError, lambda f, x: f.vjp(abs, x)),
        (RuntimeError, lambda f, x: f.jvp(abs, x, x[:1])),
        (RuntimeError, lambda f, x: f.vjp(abs, x, (x, x))),
        (RuntimeError, lambda f, x: f.hessian(abs, x)),
        (RuntimeError, lambda f, x: f.jacobian(abs, x, strict=True, vectorize=True)),
        (RuntimeError, lambda f, x: f.jacobian(lambda x: x * 2, x, True, True)),
        (NotImplementedError, lambda f, x: f.jacobian(abs, x, strategy="forward-mode")),
    ],
)
def test_bad_arguments_raise(error, call):
    both_raise(error, lambda library: call(library.autograd.functional, library.ones(2)))
