import pytest
from line_parity import agrees, refuses, works_on_meta

import rushlight as rl

LINES = [
    "x(1).addmv(x(4, 3), x(3), beta=0.5, alpha=2)",
    "x(5).addbmm(x(2, 4, 3), x(2, 3, 5), beta=0.5, alpha=2)",
    "x(3).addr(x(2), x(3), beta=0.5, alpha=2)",
    "x(3).vdot(x(3))",
    "x(2, 3).inner(x(4, 5, 3)), x().inner(x(2))",
    "x(2, 3).kron(x(2, 3, 4)), x().kron(x())",
    "lib.tensordot(x(2, 3, 4), x(3, 4, 5)), lib.tensordot(x(2), x(3), 0)",
    "lib.tensordot(x(2, 3, 4), x(4, 5, 1), ([-1, 0], [0, 2]))",
    "x(3, 2).cross(x(3, 2)), lib.chain_matmul(x(2, 3), x(3, 4), x(4, 2))",
]
BILINEAR = "F.bilinear(x(2, 5, 3), x(2, 5, 4), x(6, 3, 4), x(6))"


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("line", LINES)
def test_values_and_derivatives(line, dtype):
    agrees(line, dtype, order=2)


@pytest.mark.parametrize("line", [*LINES, BILINEAR])
def test_the_meta_device(line):
    works_on_meta(line)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("line", [LINES[1], LINES[5], BILINEAR])
def test_products_compile(line):
    agrees(line, order=1)
    assert not [name for name in rl.lazy.metrics.counter_names() if name.startswith("aten::")]


@pytest.mark.parametrize(
    "line",
    [
        "(x(2, 3) * nan).addr(x(2), x(3), beta=0)",
        "(x(2, 3) > 0).addr(x(2) > 0, x(3) > 0, beta=False)",
        "x(2, 3).addbmm(x(0, 2, 4), x(0, 4, 3))",
        "lib.tensordot(x(2, 0), x(0, 3), 1)",
        "lib.manual_seed(0) and lib.nn.Bilinear(3, 4, 2).double()(x(3), x(4))",
    ],
)
def test_corners(line):
    agrees(line, tolerance=1e-6)


@pytest.mark.parametrize(
    "line",
    [
        "x(2, 3).addbmm(x(1, 2, 4), x(2, 4, 3))",
        "x(2, 2).long().addr(x(2).long(), x(2).long(), beta=0.5)",
        "x(2, 3).inner(x(2, 1))",
        "lib.tensordot(x(2, 3), x(2, 3), 1)",
        "lib.tensordot(x(2, 3), x(2, 3), 3)",
        "F.bilinear(x(2, 3), x(1, 3), x(4, 3, 3))",
    ],
)
def test_bad_arguments_raise(line):
    refuses(line)
