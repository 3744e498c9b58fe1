"""No op's sample, or its backward pass, sets off the trap or changes under it.

Every op runs on NumPy, and a sixth are compiled too; with RUSHLIGHT_TEST_ALL_DTYPES=1, all are.
"""

import contextlib
import os
import zlib

import numpy as np
import pytest
from samples import SAMPLES, Maker, function_of

import rushlight as rl
from rushlight._ops.table import OPS
from rushlight.debug import trap_nonfinite

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def inexact(value):
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in inexact(each)]
    is_inexact = rl.is_tensor(value) and (value.is_floating_point() or value.is_complex())
    return [value] if is_inexact else []


def run(name, mode, context, with_grad=False, finish=lambda tensor, names: tensor):
    with rl.lazy.mode("eager"):
        args, kwargs = SAMPLES[name][0](Maker(rl, finish=finish))
    leaves = [each.requires_grad_() for each in inexact(args)] if with_grad else []
    rl.manual_seed(0)
    with rl.lazy.mode(mode), context():
        results = inexact(function_of(rl, name)(*args, **kwargs))
        if roots := [each for each in results if each.requires_grad]:
            rl.autograd.backward(roots, [rl.ones_like(each) for each in roots])
    return [np.array(x.tolist()) for x in inexact([results, args, [x.grad for x in leaves]])]


def plain(name, mode, *how):
    try:
        return run(name, mode, contextlib.nullcontext, *how)
    except (RuntimeError, TypeError, ValueError):  # It takes no floats, gradients or NaNs.
        return None


@pytest.mark.parametrize("name", [name for name in OPS if "empty" not in name])
def test_a_sample_and_its_gradients_are_the_same_under_the_trap(name):
    # That sample has a row of one element, whose variance really has a NaN for its gradient.
    with_grad = plain(name, "eager", True) is not None and name != "masked.var"
    is_compiled = os.environ.get("RUSHLIGHT_TEST_ALL_DTYPES") or not zlib.crc32(name.encode()) % 6
    for mode in ("eager", "compiled") if is_compiled else ("eager",):
        expected = plain(name, mode, with_grad)
        if expected is None:
            assert plain(name, "eager") is None
            continue
        for ours, theirs in zip(run(name, mode, trap_nonfinite, with_grad), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def with_a_nan(tensor, names):
    if tensor.is_floating_point() and tensor.numel():
        tensor[(0,) * tensor.ndim] = np.nan
    return tensor


def test_no_op_is_blamed_for_a_nan_that_it_was_given():
    alarms = {}
    for name in OPS:
        with_grad = plain(name, "eager", True, with_a_nan) is not None
        if with_grad or plain(name, "eager", False, with_a_nan) is not None:
            try:
                run(name, "eager", trap_nonfinite, with_grad, with_a_nan)
            except FloatingPointError as error:
                alarms[name] = str(error)
    assert not alarms
