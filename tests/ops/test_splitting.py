import pytest
from differential import check_line, check_line_raises

VALID = [
    "vector.tensor_split(3), vector.tensor_split(6), matrix.tensor_split([2, 1, -1, 9], 1)",
    "vector.tensor_split(tensor(2))",
    "vector.tensor_split(tensor([1, 3])), vector.tensor_split(indices=[])",
    "vector.hsplit(2), matrix.hsplit([1]), matrix.vsplit(sections=2), image.dsplit(3)",
    "y = leaf * 1; a, b = y.unsafe_chunk(2); a.mul_(3); grad(a.sum() + b.sum(), leaf)",
    "matrix.unsafe_split(2, 1), matrix.unsafe_split_with_sizes([1, 2], -1)",
]
INVALID = [
    "vector.tensor_split(0)",
    "vector.tensor_split(tensor([1.0]))",
    "vector.tensor_split(2, 1)",
    "scalar.tensor_split(1)",
    "vector.hsplit(3)",
    "vector.hsplit(0)",
    "vector.vsplit(2)",
    "matrix.dsplit(1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
