import pytest
from differential import check_line, check_line_raises

VALID = [
    "matrix.masked_fill(lib.ones(2, 2, 3, dtype=lib.bool), 1)",
    "matrix.t().masked_fill(tensor([True, False]), 1)",
    "lib.where(mask, 1, 2.0)",
    "lib.where(mask, matrix, 1)",
    "lib.where(mask, 1.0, ints)",
    "lib.where(mask, True, False)",
    "lib.where(mask, matrix.half(), 1000000000.0)",
    "matrix.where(mask, other=0)",
    "ints.clamp(0.5, 2.5)",
    "matrix.clamp(scalar, 3)",
    "matrix.clamp(nan, 1)",
    "mask.clamp(0, 1)",
    "lib.equal(matrix, ints)",
    "lib.allclose(matrix, matrix)",
    "lib.isclose(ints, ints)",
    "tensor([complex(inf, nan), complex(1, -inf)]).nan_to_num(0, 9, -9)",
    "x = tensor([-inf, -1, 0, inf, nan]); x[:, None].fmax(x), x[:, None].fmin(x.double())",
    "x = tensor([1, 2, nan], requires_grad=True); grad(x[:, None].fmax(x).sum(), x)",
    "x = tensor([1, 2, nan], requires_grad=True); grad(x[:, None].fmin(x).sum(), x)",
    "x = tensor([-inf, -1, 0, inf, nan]); x.isposinf(), x.isneginf(), x.heaviside(scalar)",
    "ints.isposinf(), mask.isneginf(), mask.fmax(~mask), mask.heaviside(~mask)",
    "(complexes - 2j).isreal(), ints.t().isreal(), leaf.isreal(), ints.heaviside_(ints + 7)",
]
INVALID = [
    "complexes.isposinf()",
    "complexes.fmax(complexes)",
    "matrix.heaviside(ints)",
    "matrix.fmin(1)",
    "matrix.masked_fill(ints, 1)",
    "matrix.masked_fill(True, 1)",
    "matrix.masked_fill(mask, None)",
    "matrix.half().masked_fill(mask, -1000000000.0)",
    "lib.where(mask, matrix)",
    "lib.where(matrix, matrix, matrix)",
    "lib.where(mask, ints.byte(), 300)",
    "lib.maximum(matrix, 1)",
    "lib.eq(1, matrix)",
    "lib.logical_and(matrix, 1)",
    "ints.byte().clamp(-1, 300)",
    "ints.byte().clamp(max=300)",
    "ints.char().clamp(-200, 3)",
    "matrix.half().clamp(-1000000000.0, 1000000000.0)",
    "lib.equal(matrix, 1)",
    "lib.isclose(matrix, 1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
