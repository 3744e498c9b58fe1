import pytest
from differential import check_line, check_line_raises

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
