import pytest
from differential import check_line, check_line_raises

import rushlight as rl

VALID = [
    "matrix.t().take(tensor([[1, -1]])), scalar.take(tensor(0)), empty.take(ints[:0])",
    "matrix.put(tensor([0, -1]), vector[:2]), matrix.t().put_(tensor([1, 1]), vector[2:], True)",
    "matrix.masked_scatter(mask, vector + 9), vector[:3].masked_scatter(ints > 2, matrix.t())",
    "matrix.masked_scatter_(ints < 0, empty), scalar.masked_scatter(tensor(True), vector)",
    "grad(matrix.masked_scatter(ints % 2 == 1, leaf * leaf).mul(matrix).sum(), leaf)",
    "meta.masked_scatter(meta > 0, meta), empty.masked_scatter(mask, vector)",
    "lib.stack(lib.unravel_index(ints.int() - 1, (2, 3))), lib.unravel_index(tensor(3), 5)",
    "ints.nonzero_static(size=2).tolist(), mask.nonzero_static(size=4, fill_value=7)",
    "empty.nonzero_static(size=1).tolist(), scalar.nonzero_static(size=2)",
]
INVALID = [
    "matrix.take(tensor([6]))",
    "matrix.take(tensor([0]).int())",
    "empty.take(tensor([0]))",
    "matrix.put(tensor([0, 1]), vector)",
    "matrix.put(tensor([0]), tensor([1]))",
    "matrix.masked_scatter(mask, vector[:3])",
    "matrix.masked_scatter(mask, empty)",
    "matrix.masked_scatter(ints, matrix)",
    "vector[:3].masked_scatter_(ints > 2, matrix)",
    "lib.unravel_index(vector, (2, 2))",
    "mask.nonzero_static(size=-1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("compiled")
def test_a_short_source_is_found_without_reading_the_mask_at_the_call():
    result = rl.zeros(4).masked_scatter(rl.arange(4) > 0, rl.ones(2))
    with pytest.raises(RuntimeError, match="fewer elements than the mask"):
        result.tolist()
