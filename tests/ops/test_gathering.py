import pytest
from differential import check_line, check_line_raises

VALID = [
    "lib.gather(matrix, 1, lib.zeros(0, dtype=lib.long))",
    "scalar.index_select(0, tensor([0]))",
    "F.embedding(tensor(1), matrix)",
    "F.embedding(tensor([], dtype=lib.long), matrix)",
    "matrix.gather(1, tensor([[2, 0], [1, 1]]))",
    "matrix.scatter(1, tensor([[2], [0]]), -matrix), matrix.scatter(0, tensor([[1]]), 9)",
    "matrix.scatter_add(1, tensor([[0, 0], [1, 1]]), matrix)",
    "matrix.index_select(1, tensor([2, 2, 0])), matrix.index_fill(1, tensor([-1, 0]), 7)",
    "matrix.index_add(0, tensor([1, 1]), matrix, alpha=2)",
    "matrix.index_copy(0, tensor([1, 0]), matrix), scalar.index_fill(0, tensor([0]), 1)",
    "grad(matrix.index_fill(1, tensor([1, 1]), leaf[0]).sum(), leaf)",
    "grad(F.embedding(tensor([0, 0, 2]), leaf[:, None], padding_idx=2).sum(), leaf)",
    "matrix.t().index_fill(0, tensor([0]), 1)",
]
INVALID = [
    "lib.gather(matrix, 1, tensor([[0.0, 1.0]]))",
    "lib.gather(matrix, 1, [[0]])",
    "lib.gather(matrix, 1, tensor([[-1]]))",
    "lib.gather(empty, 0, tensor([[0]]))",
    "matrix.index_select(0, tensor([2]))",
    "matrix.index_select(0, tensor([-1]))",
    "scalar.index_select(0, tensor([0, 0]))",
    "matrix.index_select(0, tensor([]))",
    "matrix.index_select(0, [0])",
    "matrix.index_fill(0, tensor([0]), tensor([1.0, 2, 3]))",
    "matrix.index_add(0, tensor([0]), 1.0)",
    "matrix.index_add(0, tensor([2]), matrix[:1])",
    "matrix.index_copy(0, tensor([2]), matrix[:1])",
    "matrix.index_copy(0, tensor([0]), matrix)",
    "matrix.scatter(0, tensor([[0]]), None)",
    "matrix.scatter(0, tensor([[0]]), 2.0, reduce='foo')",
    "matrix.scatter_add(0, tensor([[0]]), 2.0)",
    "F.embedding(ints, matrix)",
    "F.embedding(tensor([0]), None)",
    "matrix.index_select(1, tensor([3]))",
    "image.contiguous().index_select(3, tensor([4]))",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
