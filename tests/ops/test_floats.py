import numpy as np
import pytest
import torch
from differential import check_line, check_line_raises
from oracle import agree, floats

import rushlight as rl

FLOATS = ["float16", "bfloat16", "float32", "float64"]
EDGES = (
    "f = lib.finfo(lib.{0}); x = [0, f.tiny * f.eps, f.tiny / 3, f.tiny, 0.75, 1, f.max, inf, nan];"
    "x = tensor(x, dtype=lib.{0}); x = lib.cat([x, -x])"
)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_kind_of_float_gives_pytorchs_digits(dtype):
    results = "x[:, None].nextafter(x), *x.frexp(), x[:8].signbit(), x[9:17].signbit()"
    check_line(f"{EDGES.format(dtype)}; [each.tolist() for each in ({results})]")


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_ldexp_rounds_once_and_never_overflows_early(dtype):
    limits = np.finfo(dtype)
    x = np.array([0, limits.smallest_subnormal, 1 / 3, -1.5, limits.max, np.inf, np.nan], dtype)
    powers = np.r_[-2200:2200, -(2**31), 2**31 - 1][:, None]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rl.tensor(x).ldexp(rl.tensor(powers)), np.ldexp(x, powers))
    assert rl.ones(2).ldexp(rl.tensor([2**63 - 1, -(2**63)])).tolist() == [np.inf, 0]


def test_gradients():
    x, y = floats(3, 4), floats(4)
    agree(lambda lib, x: x.frexp().mantissa, x, grad=True)
    agree(
        lambda lib, x, y: (x.ldexp(y), x.nextafter(y), y.nextafter(y)),
        x,
        y,
        grad=True,
        tolerance=1e-6,
    )
    leaf = rl.ones(2, requires_grad=True)
    leaf.ldexp(rl.tensor([-1, 70])).sum().backward()
    assert leaf.grad.tolist() == [0.5, 2.0**70]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "line",
    [
        "(ints - 2).signbit(), mask.signbit(), ints.byte().signbit(), meta.signbit()",
        "ints.ldexp(ints), matrix.ldexp(ints.byte()), scalar.half().ldexp(ints)",
        "complexes.ldexp(scalar), matrix.half().ldexp(scalar), meta.ldexp(meta.int())",
        "matrix.t().frexp(), scalar.frexp(), empty.frexp(), meta.frexp()",
        "ints.nextafter(matrix.double()), scalar.nextafter(-scalar), matrix.nextafter_(scalar)",
        "lib.frexp(vector, out=(lib.zeros(4), lib.zeros(4).int())), lib.ldexp_(matrix, ints)",
    ],
)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize(
    "line", ["ints.frexp()", "ints.nextafter(ints)", "matrix.ldexp(2)", "complexes.signbit()"]
)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_the_limits_of_eight_bit_floats_are_known(name):
    ours, theirs = (lib.finfo(getattr(lib, f"float8_{name}")) for lib in (rl, torch))
    assert (ours.bits, ours.min, ours.max, ours.tiny) == (8, theirs.min, theirs.max, theirs.tiny)
