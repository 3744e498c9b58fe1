import numpy as np
import pytest
from counting import counted, fallbacks
from differential import check_line, check_line_raises
from oracle import agree

import rushlight as rl


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "line",
    [
        "lib.isin(ints.t(), tensor([[1.0], [4.5]])), lib.isin(leaf, ints, invert=True)",
        "lib.isin(ints, 2), lib.isin(2.0, ints), lib.isin(ints, 2.5), lib.isin(scalar, scalar)",
        "lib.isin(element=9, test_elements=ints), lib.isin(elements=ints, test_element=1)",
        "lib.isin(empty, ints), lib.isin(ints, empty), lib.isin(meta, meta)",
        "x = tensor([nan, inf, -0.0]); lib.isin(x, x.abs()), lib.isin(x.double() + 0.1, 0.1)",
    ],
)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", ["lib.isin(mask, ints)", "lib.isin(1, 2)", "lib.isin(ints, [1])"])
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.parametrize("dtype", ["int64", "bfloat16", "float32"])
def test_large_sets(dtype):
    def function(lib, x, y):
        return lib.isin(x.t().to(getattr(lib, dtype)), y.to(getattr(lib, dtype)), invert=True)

    numbers = np.random.default_rng(0).integers(-(10**5), 10**5, (100, 300))
    agree(function, numbers, numbers[0])


def test_only_a_large_set_is_sorted():
    x = rl.arange(10**5)
    for members, expected in ((x[:5], []), (x[:500], ["aten::isin"])):
        with counted() as counts:
            assert rl.isin(x, members).sum() == len(members)
        assert fallbacks(counts) == expected
