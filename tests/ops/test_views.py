import pytest
from differential import check_line, check_line_raises

VALID = [
    "empty.view(-1)",
    "matrix.view(tensor(2), np.int64(3))",
    "matrix.squeeze(())",
    "scalar.squeeze(0)",
    "scalar.flatten()",
    "scalar.t()",
    "scalar.T",
    "scalar.permute(())",
    "image.flatten(2), image.flatten(1), image.movedim(1, -1), image.unflatten(3, (2, -1))",
    "matrix.t().reshape(-1), matrix.t().ravel(), matrix[:, None].expand(2, 4, 3)",
    "matrix.H, image.mH, scalar.H, complexes[None].adjoint(), matrix.swapaxes(axis0=0, axis1=1)",
]
INVALID = [
    "matrix.view(2, 3.0)",
    "matrix.view(-1, -1)",
    "empty.view(0, -1)",
    "matrix.view(np.array([3, 2]))",
    "matrix.reshape(tensor([3, 2]))",
    "matrix.reshape(range(2, 4))",
    "matrix.view_as(3)",
    "matrix.permute(0, 0)",
    "matrix.transpose(0, 1.0)",
    "image.H",
    "vector.mH",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
