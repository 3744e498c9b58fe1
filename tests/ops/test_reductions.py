import pytest
from differential import check_line, check_line_raises

VALID = [
    "matrix.sum(dtype=lib.int32)",
    "matrix.sum([])",
    "matrix.sum(None, True)",
    "matrix.sum(axis=0, keepdims=True)",
    "mask.sum(dtype=lib.bool)",
    "np.exp(matrix)",
    "np.add(matrix, 1)",
    "np.asarray(matrix).tolist()",
    "np.array([scalar, scalar]).tolist()",
    "np.array(matrix, dtype='d').dtype",
    "empty.sum(0)",
    "empty.mean(0)",
    "empty.prod(0)",
    "empty.all()",
    "empty.any(0)",
    "empty.logsumexp(0)",
    "empty.var(0)",
    "empty.norm()",
    "matrix.var(0, True, True)",
    "matrix.std(False)",
    "matrix.std(dim=0, correction=0)",
    "matrix.std(axis=0)",
    "matrix.var(correction=9)",
    "matrix.norm(dim=1)",
    "matrix.norm(1, 0)",
    "matrix.norm(p=3)",
    "matrix.norm(-1)",
    "matrix.norm(0)",
    "complexes.logsumexp(0)",
    "leaf.norm(0), tensor([nan, 0, 2]).norm(0)",
    "mask.sum_to_size(()), matrix.sum_to_size(1, 3)",
]
INVALID = [
    "matrix.sum(dim=(0, 0))",
    "matrix.sum(0, 1)",
    "matrix.sum(0, keepdim=1)",
    "matrix.sum(1.0)",
    "np.asarray(leaf)",
    "ints.mean()",
    "ints.var()",
    "empty.norm(inf)",
    "matrix.var(correction=1, unbiased=True)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
