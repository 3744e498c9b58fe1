import pytest
from differential import check_line, check_line_raises

VALID = [
    "int(scalar)",
    "float(tensor([1]))",
    "complex(scalar)",
    "bool(scalar)",
    "operator.index(tensor(2))",
    "f'{scalar:.2f}'",
    "f'{scalar}'",
    "len(matrix)",
    "2 in matrix",
    "list(reversed(vector))",
    "[1, 2, 3][tensor(1)]",
    "hash(matrix) == id(matrix)",
    "math.floor(scalar)",
    "math.sqrt(scalar)",
    "sum(vector)",
    "max(vector)",
    "'%d' % scalar",
]
INVALID = [
    "int(vector)",
    "float(vector)",
    "vector.item()",
    "bool(empty)",
    "int(tensor(nan))",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
