import pytest
from differential import check_line, check_line_raises

VALID = [
    "lib.gradient(ints * ints), lib.gradient(vector**3, spacing=0.5, edge_order=2)",
    "lib.gradient(vector**3, spacing=[tensor([0, 1, 3, 7.0])], edge_order=2)",
    "lib.gradient(matrix**2, spacing=[2, 3], dim=[1, 0]), lib.gradient(vector, spacing=scalar)",
    "lib.trapezoid(ints), lib.trapezoid(matrix, dx=3, dim=0), lib.trapz(matrix, vector[1:] ** 2)",
    "lib.trapezoid(matrix, matrix[:1]), lib.trapezoid(empty, dim=0), lib.trapezoid(vector[:1])",
    "lib.cumulative_trapezoid(matrix, vector[1:] ** 2), lib.cumulative_trapezoid(vector[:1])",
]
INVALID = [
    "lib.gradient(matrix, edge_order=2)",
    "lib.gradient(vector, edge_order=3)",
    "lib.gradient(matrix, spacing=[1])",
    "lib.gradient(vector, spacing=[vector.repeat(2)])",
    "lib.trapezoid(matrix, vector)",
    "lib.trapezoid(mask)",
    "lib.trapezoid(scalar)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
