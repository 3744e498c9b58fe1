import pytest
from differential import check_line, check_line_raises

VALID = [
    "matrix.diagonal(2 ** 62)",
    "matrix.diagonal(-5)",
    "matrix.split([1, 2], 1)",
    "matrix.chunk(5, 1)",
    "matrix.split(split_size=1)",
    "empty.split(2)",
    "empty.chunk(2)",
    "empty.unbind()",
    "matrix.split(tensor(1))",
    "matrix.narrow(0, tensor(1), 1)",
    "vector[::2 ** 62]",
    "vector[2 ** 70:]",
    "vector[4:].storage_offset()",
    "vector[9:].storage_offset()",
    "vector[3:1].storage_offset()",
]
INVALID = [
    "matrix.diagonal(0, 0, 0)",
    "vector.diagonal()",
    "matrix.split(0)",
    "matrix.chunk(1.5)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
