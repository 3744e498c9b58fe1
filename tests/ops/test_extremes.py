import pytest
from differential import check_line, check_line_raises

VALID = [
    "empty.max(1)",
    "empty.amax(1)",
    "empty.argmax(1)",
    "matrix.max(0, keepdim=True).indices",
    "matrix.max(dim=1)[0]",
    "scalar.max(0)",
    "scalar.argmax(0)",
    "mask.max(0)",
    "matrix.argmax(keepdim=True)",
    "matrix.aminmax(), ints.aminmax(dim=1, keepdim=True).max, tensor([1, nan]).aminmax()",
]
INVALID = [
    "matrix.softmax(1); matrix.softmax(1.0)",
    "empty.max()",
    "empty.max(0)",
    "empty.amax()",
    "matrix.max(1.5)",
    "matrix.max((0, 1))",
    "empty.aminmax()",
    "empty.aminmax(dim=0)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
