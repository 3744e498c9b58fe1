import numpy as np
import pytest
from oracle import agree, both_raise, floats

import rushlight as rl


def whole(*shape):
    return np.array(floats(*shape).round())


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 40, 32), (2, 3, 50, 32)]),
        ("b t h d, h d e -> e b t", [(2, 40, 3, 32), (3, 32, 9)]),
        ("i,j->ij", [(70,), (90,)]),
        ("ij,jk,kl,l", [(20, 30), (30, 9), (9, 40), (40,)]),
        ("...ij,...j->...i", [(4, 1, 3, 5), (2, 5)]),
        ("...i->i", [(2, 3, 4)]),
        ("ii", [(70, 70)]),
        ("iji->ji", [(3, 4, 3)]),
        ("ba,Ac", [(2, 3), (4, 2)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,jk", [(2, 0), (0, 4)]),
        (",i->", [(), (3,)]),
    ],
)
def test_values_and_gradients(equation, shapes):
    agree(lambda lib, *xs: lib.einsum(equation, *xs), *(whole(*x) for x in shapes), grad=True)


def test_random_equations():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = dict(zip("abcde", rng.integers(1, 4, 5).tolist()))
        terms = [rng.choice(list(sizes), rng.integers(0, 4)) for _ in range(rng.integers(1, 5))]
        used = sorted({label for term in terms for label in term})
        output = rng.permutation(used)[: rng.integers(0, len(used) + 1)]
        equation = f"{','.join(map(''.join, terms))}->{''.join(output)}"
        arrays = [whole(*(sizes[label] for label in term)) for term in terms]
        with rl.lazy.mode("eager"):
            agree(lambda lib, *xs, text=equation: lib.einsum(text, xs), *arrays, grad=True)


def test_lists_of_numbers_as_labels():
    a, b = whole(2, 3, 4), whole(4, 5)
    agree(lambda lib, a, b: lib.einsum(a, [..., 30], b, [30, 2], [2, ...]), a, b)
    agree(lambda lib, a, b: lib.einsum(a, [40, 1, 0], b, [0, 9]), a, b)


@pytest.mark.parametrize("equation", ["ij->i", "ij->j", "ij->ji"])
def test_integers_are_summed_as_int64(equation):
    agree(lambda lib, x: lib.einsum(equation, x), np.ones((2, 1), np.int32))


def test_a_permutation_is_a_view():
    x = rl.zeros(2, 2)
    rl.einsum("ii->i", x).fill_(1)
    assert x.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "equation",
    ["ij", "ij,ij,ij", "i,jk", "ij,jk", "ii,jk", "ij,kl->m", "ij,kl->ii", "i1,kl", "i..,kl"],
)
def test_bad_equations_raise(equation):
    both_raise(RuntimeError, lambda lib: lib.einsum(equation, lib.ones(2, 3), lib.ones(4, 5)))
