import pytest
from differential import check_line, check_line_raises

VALID = [
    "matrix.t().apply_(math.sqrt), ints.map_(ints[0].clone(), operator.mul), empty.apply_(abs)",
    "vector.map2_(scalar, vector + 1, lambda x, y, z: x + y * z), meta.apply_(abs)",
]
INVALID = [
    "leaf.apply_(abs)",
    "matrix.map_(ints, max)",
    "vector.apply_(str)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
