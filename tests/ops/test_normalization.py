import pytest
from differential import check_line, check_line_raises

VALID = [
    "F.scaled_dot_product_attention(matrix, empty, empty)",
    "matrix.softmax(0), matrix.log_softmax(-1), scalar.softmax(0), empty.softmax(1)",
    "tensor([-inf, 0.0]).softmax(0), ints.softmax(0, dtype=lib.float64)",
    "F.layer_norm(matrix, (3,), leaf, leaf), F.layer_norm(matrix, (2, 3), eps=0.5)",
    "grad(F.layer_norm(leaf.double(), (3,), leaf.double()).sin().sum(), leaf)",
    "F.scaled_dot_product_attention(matrix, matrix, matrix, is_causal=True, scale=0.1)",
    "F.scaled_dot_product_attention(matrix, matrix, matrix, matrix[:, :2] > 2)",
]
INVALID = [
    "F.layer_norm(matrix, (3,), 1.0)",
    "F.layer_norm(matrix, (3,), eps=None)",
    "F.scaled_dot_product_attention(matrix, matrix, matrix, 1.0)",
    "F.scaled_dot_product_attention(matrix, matrix, matrix, mask)",
    "F.scaled_dot_product_attention(matrix, matrix, matrix, enable_gqa=True)",
    "F.layer_norm(matrix, (2,))",
    "matrix.softmax(2)",
    "ints.softmax(0)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
