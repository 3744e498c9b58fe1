import math

import numpy as np
import pytest
from oracle import agree, both_raise, floats

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")
DATA = floats(3, 40, 50, dtype=np.float64)


@pytest.mark.parametrize("order", [2, 1, 3.5, -1, math.inf, -math.inf])
def test_vector_norms(order):
    def norms(lib, x):
        return lib.linalg.vector_norm(x.mT, order, (0, 2), True), lib.linalg.norm(x, order, axis=1)

    agree(norms, DATA, grad=True, tolerance=1e-12)


@pytest.mark.parametrize("order", [None, "fro", "nuc", 2, -2, 1, -1, math.inf, -math.inf])
def test_matrix_norms(order):
    def norms(lib, x):
        return lib.linalg.norm(x[0], order), lib.linalg.norm(x, order, (2, 0), True)

    agree(norms, DATA, grad=True, tolerance=1e-12)


def test_the_default_is_the_length_of_all_elements():
    agree(lambda lib, x: lib.linalg.norm(x.float(), dtype=lib.float64), DATA, tolerance=1e-12)


def test_bad_arguments_raise():
    both_raise(RuntimeError, lambda lib: lib.linalg.norm(lib.arange(3)))
    both_raise(RuntimeError, lambda lib: lib.linalg.norm(lib.ones(2, 2, 2), 1))
    both_raise(RuntimeError, lambda lib: lib.linalg.norm(lib.ones(2), "fro"))
    both_raise(RuntimeError, lambda lib: lib.linalg.vector_norm(lib.ones(0), math.inf))
    both_raise(RuntimeError, lambda lib: lib.linalg.vector_norm(lib.ones(2), dtype=lib.float16))


def test_the_public_names_are_at_home_in_linalg():
    for name in ("norm", "vector_norm", "matrix_norm", "svd", "LinAlgError"):
        assert getattr(rl.linalg, name).__module__ == "rushlight.linalg"
    assert rl.linalg.matmul is rl.matmul
