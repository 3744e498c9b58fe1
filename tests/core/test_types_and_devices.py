import pytest
from differential import check_line, check_line_raises

VALID = [
    "matrix.shape * 2",
    "matrix.shape + (1,)",
    "(1,) + matrix.shape",
    "matrix.shape.numel()",
    "matrix.size(-1)",
    "matrix.size(dim=0)",
    "matrix.layout",
    "lib.result_type(ints, 1.0)",
    "lib.result_type(1, 2)",
    "lib.promote_types(lib.half, lib.complex64)",
    "lib.can_cast(lib.float32, lib.long)",
    "lib.finfo(lib.half).resolution",
    "lib.finfo().eps",
    "lib.finfo(lib.half) == lib.finfo(lib.half)",
    "lib.device('cpu:0')",
    "matrix.to('cpu:0').device",
    "lib.device(type='cpu')",
]
INVALID = [
    "lib.result_type(matrix, None)",
    "lib.promote_types(1, 2)",
    "lib.device('cpu', -1)",
    "lib.device('cpu:0', 1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
