import inspect
import warnings

import pytest
import torch

import rushlight as rl

pytestmark = [
    pytest.mark.usefixtures("every_mode"),
    pytest.mark.filterwarnings("ignore:Anomaly Detection has been enabled"),
]
libraries = pytest.mark.parametrize("lib", [rl, torch])


def state(lib):
    return lib.is_anomaly_enabled(), lib.is_anomaly_check_nan_enabled()


@libraries
def test_the_switches_nest(lib):
    assert state(lib) == (False, True)
    with pytest.warns(UserWarning, match="Anomaly Detection"):
        context = lib.autograd.detect_anomaly(check_nan=False)
    assert state(lib) == (False, True)
    with context:
        with lib.autograd.set_detect_anomaly(False):
            assert state(lib) == (False, True)
        assert state(lib) == (True, False)
    lib.autograd.set_detect_anomaly(True)
    assert state(lib) == (True, True)
    lib.set_anomaly_enabled(False)
    assert state(lib) == (False, True)
    with pytest.raises(TypeError):
        lib.set_anomaly_enabled(1)


@libraries
@pytest.mark.parametrize("n", [3, 20_001])
def test_a_nan_raises_from_backward_and_reaches_no_grad(lib, n):
    x = lib.zeros(n, requires_grad=True)
    with lib.autograd.detect_anomaly():
        y, line = x.sqrt(), inspect.currentframe().f_lineno
        with (
            pytest.warns(UserWarning, match=rf"(?s)Error detected in SqrtBackward0.*line {line}"),
            pytest.raises(RuntimeError, match="'SqrtBackward0' returned nan values in its 0th"),
        ):
            (y * 0).sum().backward()
    assert x.grad is None


@libraries
def test_infinities_forward_nans_and_unchecked_nans_pass(lib):
    x = lib.zeros(3, requires_grad=True)
    with lib.autograd.detect_anomaly():
        assert (x / 0).isnan().all()
        assert lib.autograd.grad(x.sqrt().sum(), x)[0].isinf().all()
    with lib.autograd.detect_anomaly(check_nan=False):
        assert lib.autograd.grad((x.sqrt() * 0).sum(), x)[0].isnan().all()


@libraries
@pytest.mark.parametrize("check_nan", [False, True])
def test_any_error_in_a_step_shows_the_forward_line(lib, check_nan):
    class Broken(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: {}["missing"])

    x = lib.ones(3, requires_grad=True)
    with lib.autograd.detect_anomaly(check_nan):
        stale, broken = x.exp(), Broken.apply(x)
        stale += 1
        with pytest.warns(UserWarning, match=r"x\.exp\(\)"), pytest.raises(RuntimeError):
            stale.sum().backward()
        with pytest.warns(UserWarning, match=r"Broken\.apply"), pytest.raises(KeyError):
            broken.sum().backward()


@libraries
def test_a_forward_pass_from_before_has_no_line(lib):
    loss = (lib.zeros(3, requires_grad=True).sqrt() * 0).sum()
    with warnings.catch_warnings(record=True) as caught, lib.autograd.set_detect_anomaly(True):
        warnings.simplefilter("always")
        with pytest.raises(RuntimeError, match="returned nan"):
            loss.backward()
    assert "No forward pass information" in str(caught[0].message)
