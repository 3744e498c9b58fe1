import pytest
from differential import check_line, check_line_raises

VALID = [
    "tensor([-2.5, -0.5, 0.5, 1.5, inf, nan]).round()",
    "tensor([-1.5, 1.5]).floor(), tensor([-1.5, 1.5]).ceil(), tensor([-1.5, 1.5]).trunc()",
    "tensor([-1.25, 1.25]).frac(), tensor(1234.567).round(decimals=-2)",
    "(ints - 3) // 2, (ints - 3) % -2, (ints - 3).fmod(2)",
    "(ints - 3).div(2, rounding_mode='trunc')",
    "tensor([1.0, -1.0, 0.0]) // 0, tensor(1.0) // 0.1, tensor(-1.0) % inf",
    "ints //= 2; ints",
    "matrix **= 2; matrix %= 3; matrix",
    "matrix.round(decimals=400)",
]
INVALID = [
    "ints // 0",
    "ints % tensor([1, 0, 1])",
    "ints.byte() // tensor(256)",
    "ints.div(2, rounding_mode='up')",
    "mask // mask",
    "mask % mask",
    "ints.byte() // 256",
    "ints.round(decimals=1)",
    "round(scalar)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
