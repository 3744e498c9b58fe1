import pytest
from differential import check_line, check_line_raises

VALID = [
    "y = lib.t_copy(matrix); y += 1; y, matrix",
    "lib.slice_copy(matrix, 1, 1, None, 2)",
    "lib.select_copy(matrix, 1, -1), matrix.narrow_copy(1, 1, 2)",
    "lib.split_with_sizes_copy(matrix, split_sizes=[1, 2], dim=1), lib.unbind_copy(matrix, 1)",
    "lib.view_as_real_copy(complexes), lib.detach_copy(vector), lib.alias_copy(leaf)",
    "matrix.select_scatter(vector[:2], 1, -1)",
    "matrix.t().slice_scatter(ints[:, :2], 0, 0, 9, 2), matrix",
    "matrix.diagonal_scatter(vector[:2], 1)",
    "grad(leaf.slice_scatter(leaf[:1] * 5, start=2).sum(), leaf)",
]
INVALID = [
    "matrix.select_scatter(scalar, 0, 0)",
    "matrix.select_scatter(matrix[0], 0, 2)",
    "matrix.slice_scatter(matrix, step=0)",
    "matrix.diagonal_scatter(vector)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
