import pytest
from differential import check_line, check_line_raises

import rushlight as rl

VALID = [
    "lib.matmul(ints, ints.t())",
    "lib.mm(empty, matrix.t())",
    "lib.mm(empty.t(), empty)",
    "lib.addmm(scalar, matrix, matrix.t(), beta=0)",
    "lib.addmm(scalar, matrix, matrix.t(), alpha=0, beta=2)",
    "lib.addmm(scalar, matrix, matrix.t() * nan, alpha=0)",
    "F.linear(matrix[0], matrix, vector[:2])",
    "F.linear(matrix[None], matrix, vector[:1])",
    "matrix @ leaf, leaf @ matrix.t(), leaf @ leaf, image @ image.mT, image @ vector",
    "matrix.addmm(matrix[:, :2], matrix, beta=2, alpha=3), leaf.outer(vector)",
    "grad((image.mT @ leaf).sum() + F.linear(matrix, leaf[None], leaf[:1]).sum(), leaf)",
]
INVALID = [
    "lib.mm(matrix, None)",
    "lib.matmul(matrix, scalar)",
    "lib.matmul(mask, mask)",
    "lib.addmm(vector, matrix, matrix.t())",
    "lib.addmm(scalar, 1, matrix)",
    "F.linear(matrix, matrix, 1.0)",
    "F.linear(matrix, None)",
    "F.linear(matrix, matrix, vector)",
    "F.linear(matrix, scalar)",
    "matrix @ matrix",
    "matrix @ ints.t()",
    "image[0].bmm(image[0, :1].mT)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("step", [1, 2])
def test_the_product_of_long_vectors_keeps_its_digits(step):
    x = rl.full((step * 10**6,), 0.1)[::step]
    assert (x @ x).item() == pytest.approx(10**4, rel=1e-6)
