import pytest
from differential import check_line, check_line_raises

VALID = [
    "ints & 3, ints | 8, ints ^ ints[0], ~ints, ~mask, 6 & ints",
    "ints << 2, -ints >> 1, 1 << ints, ints.char() << 9, -ints >> 70",
]
INVALID = [
    "matrix | 1",
    "~matrix",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
