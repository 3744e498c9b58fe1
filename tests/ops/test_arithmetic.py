import itertools

import numpy as np
import pytest
import torch
from differential import DTYPES, assert_matches, check_line, check_line_raises, evaluate
from oracle import agree, floats

import rushlight as rl

VALID = [
    "lib.add(1, 2)",
    "lib.mul(2, 3.0)",
    "lib.div(1, 2)",
    "lib.sub(1, matrix)",
    "lib.div(1, matrix + 1)",
    "lib.true_divide(1, matrix + 1)",
    "lib.addcdiv(ints, ints, matrix + 1)",
    "matrix.add(matrix, alpha=tensor(2.0))",
    "mask + mask",
    "mask * mask",
    "mask / mask",
    "mask + 1",
    "mask + True",
    "mask ** mask.long()",
    "mask ** 2",
    "mask ** True",
    "ints.byte() + 300",
    "ints.byte() == 300",
    "ints.byte() < -1",
    "ints.byte() > 256",
    "ints.char() > 200",
    "ints.byte() == 256",
    "ints ** tensor(-1)",
    "2 ** ints",
    "2.0 ** ints",
    "ints ** 0.5",
    "ints ** 2.0",
    "ints ** 0",
    "matrix ** 0",
    "ints ** 1.0",
    "ints ** 3.0",
    "tensor([-inf, -0.0]) ** 0.5",
    "matrix ** np.float32(2)",
    "np.float64(2) * matrix",
    "np.int64(2) * ints",
    "np.float32(2) + ints",
    "np.float64(2) < matrix",
    "np.float64(2) / matrix[1]",
    "matrix + np.ones(3)",
    "matrix == np.ones(3)",
    "np.ones(3) == matrix",
    "matrix == None",
    "matrix != None",
    "matrix == 'a'",
    "matrix @ np.ones(3, 'f')",
    "matrix @= matrix.t(); matrix",
    "matrix.lt_(2)",
    "ints.eq_(2.0)",
    "matrix * np.arange(3)",
    "ints + np.ones(3, np.float32)",
    "matrix.add(2, ints), lib.sub(matrix, scalar, ints), matrix.add_(-0.5, ints), ints.add(2, 3)",
    "lib.addcmul(matrix, 2, matrix, ints), matrix.addcdiv_(-2, matrix + 1, scalar)",
    "grad(leaf.add(2, leaf * leaf).addcmul_(3, leaf, leaf).sum(), leaf)",
    "matrix.__div__(2), matrix.__rdiv__(2), matrix.__idiv__(2)",
    "ints.float_power(-1), lib.float_power(2, mask), matrix.float_power(matrix.half())",
    "complexes.float_power(2), matrix.double().float_power_(0.5)",
]
INVALID = [
    "matrix.add(matrix, 2)",
    "matrix.add(2, matrix, alpha=3)",
    "matrix.float_power_(2)",
    "lib.float_power(2, 3)",
    "lib.atan2(matrix, 1)",
    "lib.lerp(matrix, 1, 0.5)",
    "lib.lerp(matrix, matrix.double(), 0.5)",
    "lib.addcmul(matrix, matrix, 2)",
    "lib.add(matrix, None)",
    "lib.add(matrix, 'a')",
    "lib.add(matrix, [1])",
    "lib.add(matrix, np.ones(3))",
    "matrix.add(matrix, alpha=matrix)",
    "ints.add(ints, alpha=0.5)",
    "mask - mask",
    "mask - 1",
    "ints - mask",
    "matrix - True",
    "1 - mask",
    "-mask",
    "mask ** mask",
    "mask << mask",
    "matrix & matrix",
    "matrix << 1",
    "ints + 2 ** 64",
    "matrix * 10 ** 30",
    "ints ** (-1)",
    "ints.byte() ** 300",
    "matrix ** 'a'",
    "matrix < None",
    "matrix + [1]",
    "matrix @ 2",
    "ints += 1.5; ints",
    "ints /= 2; ints",
    "vector += matrix; vector",
    "divmod(scalar, 2)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.parametrize("symbol", ["+", "*", "/", "<", "**"])
@pytest.mark.parametrize("first", DTYPES)
def test_promotion_is_pytorchs(first, symbol):
    others = [f"tensor({data}).to(lib.{name})" for name in DTYPES for data in ("[1, 3]", "3")]
    others += ["True", "3", "2.5", "2j", "np.int8(3)", "np.float64(2.5)", "np.float32(2.5)"]
    ours = [f"tensor([2, 1]).to(lib.{first})", f"tensor(2).to(lib.{first})"]
    for pair in itertools.product(ours, others):
        for left, right in (pair, pair[::-1]):
            line = f"{left} {symbol} {right}"
            if "lib.float16" in line and ("complex" in line or "2j" in line):
                continue  # There is no complex32.
            try:
                expected = evaluate(torch, line)
            except RuntimeError:
                expected = None
            if expected is None:
                check_line_raises(line)
            else:
                assert_matches(evaluate(rl, line), expected)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", DTYPES)
def test_magnitude_and_class_work_on_every_dtype(dtype):
    data = "[0, -3, inf, -inf, nan]" if "float" in dtype or "complex" in dtype else "[0, -3, 5]"
    made = f"x = tensor({data}).to(lib.{dtype}); "
    check_line(made + "x.isfinite(), x.isinf(), x.isnan()")
    if dtype == "bool":
        assert evaluate(rl, made + "abs(x)").tolist() == [False, True, True]
    else:
        check_line(made + "abs(x)")


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("shape", [(3, 4), (70, 90)])
def test_rsub_and_its_gradients(shape):
    def function(lib, x):
        return lib.rsub(x, 2), lib.rsub(x, x[0], alpha=3)

    agree(function, floats(*shape, dtype=np.float64), grad=True, tolerance=1e-11)


HALF_AND_SCALAR = [
    *(f"x {operator} s, s {operator} x" for operator in ("+", "-", "*", "/", "//", "%", "**")),
    "lib.mul(s, x), lib.div(s, x), x.fmod(s), x.clone().add_(s), x.clone().mul_(s)",
    "x.atan2(t), t.atan2(x), x.hypot(t), x.logaddexp(t), x.logaddexp2(t)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("is_number", [True, False])
@pytest.mark.parametrize("line", HALF_AND_SCALAR)
def test_a_scalar_beside_halves_is_rounded_where_pytorch_rounds_it(line, is_number, dtype):
    def results(lib):
        x, t = (lib.arange(1, 65) / 16).to(getattr(lib, dtype)), lib.tensor(0.6)
        names = {"lib": lib, "x": x, "t": t, "s": 0.6 if is_number else t}
        return [each.tolist() for each in eval(line, names)]

    assert results(rl) == results(torch)
