import pytest
from differential import check_line, check_line_raises

VALID = [
    (
        "[vector.quantile(0.5, interpolation=x) for x in "
        "'linear lower higher midpoint nearest'.split()]"
    ),
    "matrix.quantile(tensor([0, 0.3, 1]), 1, True).tolist(), matrix.quantile(0.2, keepdim=True)",
    "x = tensor([[nan, nan], [1, nan], [1, 2]]); x.quantile(0.4, 1), x.nanquantile(0.4, 1)",
    "scalar.quantile(0.5, 0), scalar.nanquantile(tensor([0.5]), keepdim=True)",
    "q = tensor(0.3, requires_grad=True); grad((leaf * leaf).quantile(q), [leaf, q])",
]
INVALID = [
    "vector.quantile(1.5)",
    "vector.quantile(tensor([nan]))",
    "vector.quantile(tensor([0.5]).double())",
    "vector.quantile(0.5, interpolation='cubic')",
    "ints.quantile(0.5)",
    "empty.quantile(0.5)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
