import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree, floats

VALID = [
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.exp(), x.exp2(), x.expm1()",
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.log(), x.log1p(), x.log2()",
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.log10(), x.sin(), x.cos()",
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.tan(), x.asin(), x.acos()",
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.atan(), x.sinh(), x.cosh()",
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.tanh(), x.asinh(), x.acosh()",
    "x = tensor([-inf, -2, -0.5, 0, 0.5, 1, 9, inf, nan]); x.atanh(), x.erf(), x.erfc()",
    "ints.sigmoid(), mask.exp(), complexes.log(), complexes.tanh()",
    "matrix.atan2(-matrix), matrix.hypot(matrix[0]), matrix.logaddexp(tensor(-inf))",
    "ints.deg2rad(), mask.rad2deg(), matrix.rad2deg_(), complexes.sinc(), matrix.half().sinc()",
    "x = tensor([-inf, -200, 0, 1, 200, inf, nan]); x[:, None].logaddexp2(x)",
    "grad(leaf.deg2rad().logaddexp2(leaf.rad2deg() / 50).sum(), leaf)",
    "x = (leaf - 2) / 2; y = x.logit(); y, grad(y.sum(), leaf), lib.logit_(matrix / 5, 1e-3)",
]
INVALID = [
    "complexes.deg2rad()",
    "ints.logaddexp2(ints)",
    "complexes.erf()",
    "matrix.hypot(1)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("shape", [(3, 4), (70, 90)])
def test_xlogy_and_its_gradients(shape):
    def function(lib, x):
        return x.xlogy(x[0].exp()), lib.xlogy(2, x.exp()), x.xlogy(3)

    agree(function, floats(*shape, dtype=np.float64), grad=True, tolerance=1e-11)


@pytest.mark.usefixtures("every_mode")
def test_xlogy_of_special_values():
    special = np.float32([0, -0.0, 1, -2, np.inf, -np.inf, np.nan])
    agree(lambda lib, x: x[:, None].xlogy(x), special)
