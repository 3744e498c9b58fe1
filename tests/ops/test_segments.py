import pytest
from differential import check_line, check_line_raises

VALID = [
    (
        "[lib.segment_reduce(vector, x, lengths=tensor([3, "
        "0, 1])) for x in ('sum', 'mean', 'max', 'min')]"
    ),
    "lib.segment_reduce(matrix, 'prod', lengths=tensor([[1, 2], [3, 0]]), axis=1, initial=2)",
    "lib.segment_reduce(matrix.t().contiguous(), 'mean', offsets=tensor([1, 1, 3]), initial=5)",
    "lib.segment_reduce(vector, 'sum', lengths=tensor([1, 2]), unsafe=True)",
    "grad(lib.segment_reduce(leaf, 'max', lengths=tensor([2, 1])).sum(), leaf)",
]
INVALID = [
    "lib.segment_reduce(vector, 'sum')",
    "lib.segment_reduce(vector, 'median', lengths=tensor([4]))",
    "lib.segment_reduce(vector, 'sum', lengths=tensor([1, 2]))",
    "lib.segment_reduce(vector, 'sum', lengths=tensor([5, -1]))",
    "lib.segment_reduce(matrix, 'sum', lengths=tensor([3]), axis=1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
