import pytest
from differential import check_line, check_line_raises

VALID = [
    "lib.cat([matrix, tensor([]), ints])",
    "lib.cat([image, image], 1)",
    "lib.cat([matrix.t(), matrix.t()])",
    "lib.cat([tensor([]), tensor([])], 3)",
    "lib.cat([matrix, matrix], out=lib.empty(0))",
    "image + 1",
    "image.clone()",
    "image * image[:, :1]",
    "image.sum(2, True)",
    "image.flip(0)",
    "lib.zeros_like(image)",
    "image.double()",
    "image.softmax(1)",
    "matrix.t().flip(0)",
    "matrix[:, ::2].clone()",
    "matrix.t()[::2] + 1",
    "vector.expand(2, 4).clone()",
    "vector.expand(2, 4) + 1",
    "matrix.to(lib.float64, True)",
    "matrix.to('cpu', lib.int32)",
    "matrix.to(None)",
    "matrix.to(float)",
    "matrix.to(dtype=None)",
    "matrix.type(lib.int64)",
    "matrix.type()",
    "matrix.repeat(0, 2)",
    "scalar.repeat(2)",
    "matrix.repeat(1, 1)._base",
    "matrix.tile(2)",
    "matrix.repeat(repeats=(1, 2))",
    "matrix.tile(dims=(2,))",
    "matrix.flip(())",
    "matrix.flip(0, 1)",
    "scalar.flip(0)",
    "empty.flip(0)",
    "matrix.t_()",
    "matrix.unsqueeze_(0)",
    "matrix.squeeze_()",
    "matrix.copy_(complexes[0])",
    "vector.expand(2, 4).zero_()",
]
INVALID = [
    "lib.cat([matrix, None])",
    "lib.cat([matrix, 1])",
    "lib.cat(matrix)",
    "lib.cat([matrix, meta])",
    "lib.stack([])",
    "lib.stack([matrix, matrix], 1.0)",
    "matrix.to('foo')",
    "matrix.contiguous(lib.contiguous_format)",
    "matrix.repeat(2)",
    "matrix.fill_(None)",
    "matrix.fill_('a')",
    "matrix.copy_(None)",
    "matrix.copy_(np.ones(3))",
    "matrix.copy_(vector)",
    "matrix.copy_(matrix[None])",
    "vector.expand(2, 4).add_(1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
