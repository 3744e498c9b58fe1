import numpy as np
import pytest
from oracle import agree, both_raise, floats

pytestmark = pytest.mark.usefixtures("every_mode")
SPECIAL = np.float32([0, -0.0, 1, -2, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("shape", [(3, 4), (70, 90)])
@pytest.mark.parametrize(
    "function",
    [
        lambda lib, x: (lib.rsub(x, 2), lib.rsub(x, x[0], alpha=3)),
        lambda lib, x: (x.xlogy(x[0].exp()), lib.xlogy(2, x.exp()), x.xlogy(3)),
        lambda lib, x: (x.t().diff(), x.diff(2, 0, prepend=x[-1:], append=x[:1])),
        lambda lib, x: (*lib.var_mean(x.t(), 1, keepdim=True), *lib.var_mean(x, False)),
        lambda lib, x: lib.std_mean(x[:, ::2], dim=(0,), correction=0),
        lambda lib, x: lib.polar(x.abs(), x[0]),
        lambda lib, x: lib.complex(x, x.flip(0)).angle(),
    ],
)
def test_values_and_gradients(shape, function):
    agree(function, floats(*shape, dtype=np.float64), grad=True, tolerance=1e-11)


def test_special_values():
    agree(lambda lib, x: (x[:, None].xlogy(x), x.angle()), SPECIAL)
    agree(lambda lib, x: lib.complex(x[:, None], x).angle(), SPECIAL, tolerance=1e-6)
    agree(lambda lib, x: x.angle(), np.complex64([0, 1j]), grad=True, tolerance=1e-6)


def test_diff_of_bools_and_of_too_few():
    agree(lambda lib, x: ((x > 0).diff(), x.diff(9), x.diff(0)), floats(5))


def test_bad_arguments_raise():
    both_raise(RuntimeError, lambda lib: lib.ones(()).diff())
    both_raise(RuntimeError, lambda lib: lib.polar(lib.ones(2), lib.ones(2).double()))
