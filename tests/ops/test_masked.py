import pytest
from differential import check_line, check_line_raises

import rushlight as rl

VALID = [
    (
        "[getattr(lib.masked, x)(matrix, 1, mask=mask) for "
        "x in 'sum prod mean amax amin var std'.split()]"
    ),
    (
        "[getattr(lib.masked, x)(matrix, 1, mask=mask) for "
        "x in 'softmax softmin cumsum median'.split()]"
    ),
    "lib.masked.mean(matrix, 0, mask=mask), lib.masked.amin(ints, 0, keepdim=True, mask=mask)",
    "lib.masked.median(ints, 1, mask=mask)",
    "lib.masked.argmax(matrix, 1, mask=~mask, dtype=lib.long)",
    "lib.masked.normalize(matrix, 2, 1, mask=mask), lib.masked.norm(matrix, -inf, mask=~mask)",
]
INVALID = [
    "lib.masked.mean(ints, mask=mask)",
    "lib.masked.sum(vector, mask=mask)",
    "lib.masked.sum(matrix[0], mask=ints > 0)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


def test_a_nan_that_is_left_out_reaches_no_gradient():
    x = rl.tensor([1.0, rl.nan, 3.0], requires_grad=True)
    rl.masked.var(x, mask=~x.isnan()).backward()
    assert x.grad.tolist() == [-2, 0, 2]
