import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree, floats

VALID = [
    "complexes.nan_to_num()",
    "complexes.isinf()",
    "complexes.isfinite()",
    "complexes.isnan()",
    "complexes.abs()",
    "complexes.sgn()",
    "complexes.conj()",
    "complexes.real",
    "complexes.imag",
    "complexes.float()",
    "complexes.bool()",
    "complexes.long()",
    "complexes.real = 1; complexes",
    "matrix.bfloat16() + complexes[0]",
    "matrix.bfloat16() * 1j",
    "complexes.conj_physical_() is complexes, complexes, lib.conj_physical_(matrix)",
    "complexes.conj().resolve_conj().is_conj(), lib.is_neg(matrix)",
]
INVALID = [
    "lib.polar(vector, vector.double())",
    "complexes.sign()",
    "complexes.floor()",
    "complexes < complexes",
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
def test_polar_forms_and_their_gradients(shape):
    def function(lib, x):
        return lib.polar(x.abs(), x[0]), lib.complex(x, x.flip(0)).angle()

    agree(function, floats(*shape, dtype=np.float64), grad=True, tolerance=1e-11)


@pytest.mark.usefixtures("every_mode")
def test_angles_of_special_values():
    special = np.float32([0, -0.0, 1, -2, np.inf, -np.inf, np.nan])
    agree(lambda lib, x: x.angle(), special)
    agree(lambda lib, x: lib.complex(x[:, None], x).angle(), special, tolerance=1e-6)
    agree(lambda lib, x: x.angle(), np.complex64([0, 1j]), grad=True, tolerance=1e-6)
