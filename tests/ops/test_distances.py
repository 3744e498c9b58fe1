import pytest
from line_parity import agrees, refuses, works_on_meta

import rushlight as rl


@pytest.mark.parametrize("p", [0, 0.5, 1, 1.5, 2, 3, "inf"])
@pytest.mark.parametrize(
    "line",
    [
        "lib.cdist(x(2, 1, 4, 3), x(3, 5, 3), {p})",
        "(lambda points: lib.cdist(points, points, {p}))(x(4, 3))",
        "F.pdist(x(6, 3), {p})",
    ],
)
def test_values_and_gradients(line, p):
    agrees(line.format(p=p), order=1)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    "line",
    [
        "lib.cdist(x(2, 70, 9), x(9, 80).T)",
        "lib.cdist(x(70, 9), x(80, 9), 1)",
        "F.pdist(x(300, 2))",
        "lib.nn.PairwiseDistance(3, 0.1, True)(x(70, 90), x(90))",
    ],
)
def test_distances_compile(line):
    agrees(line, order=1)
    assert not [name for name in rl.lazy.metrics.counter_names() if name.startswith("aten::")]
    works_on_meta(line)


def test_no_rows_and_no_columns():
    agrees("lib.cdist(x(0, 2), x(3, 2)), lib.cdist(x(2, 0), x(3, 0), inf), F.pdist(x(1, 3))")


@pytest.mark.parametrize(
    "line",
    [
        "lib.cdist(x(2, 3), x(2, 1))",
        "lib.cdist(x(3), x(3))",
        "lib.cdist(x(2, 3), x(2, 3), -1)",
        "lib.cdist(x(2, 3), x(2, 3), compute_mode='fast')",
        "F.pdist(x(2, 3).long())",
    ],
)
def test_bad_arguments_raise(line):
    refuses(line)
