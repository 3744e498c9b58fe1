import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree, floats

import rushlight as rl

VALID = [
    "x = tensor([[nan, nan], [1, nan]]); x.nansum(), x.nansum(1, True)",
    "x = tensor([[nan, nan], [1, nan]]); x.nanmean(1), ints.nansum(0)",
    "tensor([1.5, nan]).nansum(dtype=lib.long)",
    "grad((leaf + tensor([0, nan, 0])).nanmean(), leaf)",
    "matrix.dist(scalar), matrix.dist(matrix[0], inf), matrix.dist(matrix[0], 0)",
    "matrix.renorm(2, 0, 3), matrix.renorm_(1, -1, 4), lib.zeros(2, 2).renorm(2, 0, 0)",
    "ints.cov(), vector.cov(correction=0), scalar.cov(), vector.cov(correction=9), empty.t().cov()",
    "matrix.square().cov(fweights=tensor([1, 2, 3]), aweights=tensor([0.5, 1, 2]))",
    "ints.cov(fweights=tensor([1, 0, 3])), complexes.cov()",
    "grad(matrix.cov(aweights=leaf).sum(), leaf)",
    "matrix.square().corrcoef()",
    "vector.corrcoef(), lib.stack([complexes, complexes**2]).corrcoef()",
]
INVALID = [
    "ints.nanmean()",
    "ints.dist(ints)",
    "vector.renorm(2, 0, 1)",
    "matrix.renorm(0, 0, 1)",
    "matrix.renorm(2, 0, -1)",
    "image.cov()",
    "matrix.cov(fweights=tensor([1, -1, 1]))",
    "matrix.cov(fweights=tensor([0, 0, 0]))",
    "matrix.cov(fweights=tensor([1.0, 1, 1]))",
    "matrix.cov(aweights=vector)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


def test_the_mean_of_halves_survives_a_sum_that_they_cannot_hold():
    assert rl.full((9,), 6e4).half().nanmean().item() == 6e4


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("shape", [(3, 4), (70, 90)])
def test_a_spread_with_its_mean_and_their_gradients(shape):
    def function(lib, x):
        variances = *lib.var_mean(x.t(), 1, keepdim=True), *lib.var_mean(x, False)
        return *variances, *lib.std_mean(x[:, ::2], dim=(0,), correction=0)

    agree(function, floats(*shape, dtype=np.float64), grad=True, tolerance=1e-11)
