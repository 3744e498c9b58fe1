import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree, both_raise, floats

pytestmark = pytest.mark.usefixtures("every_mode")


@pytest.mark.parametrize("shape", [(1, 3), (70, 90)])
@pytest.mark.parametrize(
    "function",
    [
        lambda lib, x: (x.tril(), x.t().triu(1), lib.tril(x[:, ::2], diagonal=-2), x.triu(-500)),
        lambda lib, x: x.expand(2, *x.shape).tril(1),
        lambda lib, x: (x * 2).t().triu_(-1),
        lambda lib, x: (x.diag(1), x.t().diag(), x[0].diag(-2)),
        lambda lib, x: x[:3, :40].diag_embed(1, 2, 0),
        lambda lib, x: x[:, 1:].round().trace(),
        lambda lib, x: (x * 2).fill_diagonal_(7),
    ],
)
def test_values_and_gradients(shape, function):
    agree(function, floats(*shape), grad=True)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.complex64])
def test_triangles_of_every_kind(dtype):
    agree(lambda lib, x: x.tril(), (floats(70, 90) * 3).astype(np.int8).astype(dtype))


def test_a_mask_of_infinities_gets_true_zeros():
    agree(lambda lib: lib.full((80, 80), -lib.inf).triu_(1))


def test_fill_diagonal_wraps_and_takes_cubes():
    agree(lambda lib: lib.zeros(9, 3).fill_diagonal_(1, wrap=True))
    agree(lambda lib: lib.zeros(3, 3, 3).fill_diagonal_(1))


def test_wrong_ranks_raise():
    both_raise(RuntimeError, lambda lib: lib.ones(3).tril())
    both_raise(RuntimeError, lambda lib: lib.ones(3).trace())
    both_raise(RuntimeError, lambda lib: lib.ones(2, 2, 2).diag())


VALID = [
    "matrix.diagflat(-1), lib.block_diag(matrix, scalar, ints[0], empty), lib.block_diag()",
    "[lib.tril_indices(4, 3, k) for k in range(-5, 5)], lib.tril_indices(0, 3)",
    "[lib.triu_indices(3, 4, k, dtype=lib.int) for k in range(-5, 6)]",
]
INVALID = [
    "lib.block_diag(image)",
    "lib.tril_indices(-1, 2)",
]


@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
