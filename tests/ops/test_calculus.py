import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree, floats

VALID = [
    "lib.gradient(ints * ints), lib.gradient(vector**3, spacing=0.5, edge_order=2)",
    "lib.gradient(vector**3, spacing=[tensor([0, 1, 3, 7.0])], edge_order=2)",
    "lib.gradient(matrix**2, spacing=[2, 3], dim=[1, 0]), lib.gradient(vector, spacing=scalar)",
    "lib.trapezoid(ints), lib.trapezoid(matrix, dx=3, dim=0), lib.trapz(matrix, vector[1:] ** 2)",
    "lib.trapezoid(matrix, matrix[:1]), lib.trapezoid(empty, dim=0), lib.trapezoid(vector[:1])",
    "lib.cumulative_trapezoid(matrix, vector[1:] ** 2), lib.cumulative_trapezoid(vector[:1])",
]
INVALID = [
    "scalar.diff()",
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


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("shape", [(3, 4), (70, 90)])
def test_diff_and_its_gradients(shape):
    def function(lib, x):
        return x.t().diff(), x.diff(2, 0, prepend=x[-1:], append=x[:1])

    agree(function, floats(*shape, dtype=np.float64), grad=True, tolerance=1e-11)


@pytest.mark.usefixtures("every_mode")
def test_diff_of_bools_and_of_too_few():
    agree(lambda lib, x: ((x > 0).diff(), x.diff(9), x.diff(0)), floats(5))
