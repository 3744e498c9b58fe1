import numpy as np
import pytest
from oracle import agree, both_raise, floats

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float16, np.float32, np.complex64])
def test_values_and_dtypes(name, dtype):
    data = (floats(70, 130) * 0.2 + 1).astype(dtype)
    tolerance = {np.float16: 1e-3, np.complex64: 1e-7}.get(dtype, 0)
    agree(lambda lib, x: getattr(x.t()[::2], name)(1), data, tolerance=tolerance)


def test_a_long_sum_does_not_drift():
    agree(lambda lib: lib.full((1_000_000,), 0.1).cumsum(0)[-1])


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2,), (8, 5), (9, 0)])
def test_gradients_with_zeros(shape):
    data = floats(*shape, dtype=np.float64).round()
    agree(lambda lib, x: (x.cumprod(0), x.cumsum(-1)), np.array(data), grad=True, tolerance=1e-12)
    agree(lambda lib, x: (x * 1).cumsum_(0).cumprod_(0), np.array(data), grad=True, tolerance=1e-12)


def test_second_derivative_of_cumprod_with_zeros():
    def slope(lib, x):
        return lib.autograd.grad(x.cumprod(1).square().sum(), x, create_graph=True)[0]

    agree(slope, np.float64([[2, 0, 3, 1, 2], [0, 0, 1, 2, 3], [1, 2, 3, 4, 5]]), grad=True)


def test_gradient_after_a_zero_is_zero_however_large_the_rest():
    agree(lambda lib, x: x.cumprod(0), np.float64([0, 0, 1e200, 1e200]), grad=True)


def test_dtype_converts_first():
    agree(lambda lib, x: x.cumsum(0, dtype=lib.int16), floats(9) * 9)
    both_raise(RuntimeError, lambda lib: lib.ones(2).cumsum(0, dtype=lib.bool))
    both_raise(IndexError, lambda lib: lib.ones(2).cumprod(1))


@pytest.mark.parametrize("name", ["cummax", "cummin"])
@pytest.mark.parametrize("dim", [0, 1])
def test_running_extremes_with_ties_and_nans(name, dim):
    data = floats(70, 130).round()
    data[data == 3] = np.nan
    agree(lambda lib, x: tuple(getattr(x.t(), name)(dim)), data, grad=True)


def test_logcumsumexp_does_not_overflow():
    data = floats(4, 9, dtype=np.float64) * 1000
    agree(lambda lib, x: x.logcumsumexp(1), data, grad=True, tolerance=1e-11)


def test_a_running_sum_is_compiled_with_what_feeds_it(compiled):
    x = rl.tensor(floats(3, 100_000))
    (x * 2).cumsum(1).tolist()
    assert rl.lazy.metrics.counter_value("KernelLaunch") == 1
    assert "aten::cumsum" not in rl.lazy.metrics.counter_names()
