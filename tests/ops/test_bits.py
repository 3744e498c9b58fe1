import pytest
from differential import check_line, check_line_raises

VALID = [
    "ints & 3, ints | 8, ints ^ ints[0], ~ints, ~mask, 6 & ints",
    "ints << 2, -ints >> 1, 1 << ints, ints.char() << 9, -ints >> 70",
    "x = lib.arange(-12, 13); x[:, None].gcd(x), x[:, None].lcm(x.int()), lib.gcd_(x, x + 6)",
    "x = lib.arange(0, 250, 7).byte(); x[:, None].gcd(x), x[:, None].lcm(x)",
]
INVALID = [
    "matrix.gcd(ints)",
    "mask.lcm(mask)",
    "ints.gcd(2)",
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
