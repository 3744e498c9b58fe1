import pytest
from differential import check_line, check_line_raises

VALID = [
    "matrix.histc(4), matrix.histc(2, 1, 3)",
    "scalar.histc(3), empty.histc(2), vector.histc(4, 3, 3)",
    "tensor([1, nan, inf, 3]).histc(3, 0, 3), leaf.histc(2), vector.half().histc(2)",
    "matrix.histogram(5), scalar.histogram(2)",
    "empty.histogram(2), vector.histogram(2, range=(3, 3))",
    "matrix.histogram(tensor([0.5, 1, 4]), weight=matrix, density=True)",
    "tensor([1, nan, -inf]).histogram(2, range=(0, 1))",
    "[(scalar * 0.37 * n).histogram(2 * n).hist for n in range(1, 9)]",
    "lib.histogramdd(matrix.t(), [2, 3], range=[0, 2, 3, 6], weight=vector[1:], density=True)",
    "lib.histogramdd(matrix.t(), [vector, vector * 2]), lib.histogramdd(matrix, 2)",
]
INVALID = [
    "tensor([1, nan]).histc(3)",
    "tensor([1, inf]).histogram(3)",
    "vector.histc(0)",
    "vector.histc(2, 3, 1)",
    "ints.histc(2)",
    "vector.histogram(vector.double())",
    "vector.histogram(2, weight=matrix)",
    "lib.histogramdd(vector, 2)",
    "lib.histogramdd(matrix, [2, 2])",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
