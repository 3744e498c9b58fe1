"""Every op in the table bumps its counter, and gives the reference result from a plan."""

import numpy as np
import pytest
from counting import counted
from samples import FAMILY_OF, SAMPLES, Maker, function_of
from samples.fallbacks import ALWAYS, SOMETIMES

import rushlight as rl
from rushlight._ops.table import OPS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def run(name, sample, dtype, seed, mode):
    """Return the results, then the arguments, which may have been written; and the counters."""
    with rl.lazy.mode("eager"):
        args, kwargs = sample(Maker(rl, dtype, seed=seed))
    rl.manual_seed(seed)
    with rl.lazy.mode(mode), counted() as counts:
        result = function_of(rl, name)(*args, **kwargs)
    return leaves(result) + [each for each in leaves(args) if rl.is_tensor(each)], counts


def dtype_for(name, sample):
    try:
        run(name, sample, "float32", 0, "eager")
    except (RuntimeError, TypeError):
        return "int64"
    return "float32"


def assert_same(name, actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        if not rl.is_tensor(ours):
            assert str(ours) == str(theirs)
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if "empty" not in name:
            exact = FAMILY_OF[name] in ("Views", "Copies") or not (
                ours.is_floating_point() or ours.is_complex()
            )
            got, wanted = np.array(ours.tolist()), np.array(theirs.tolist())
            tolerance = 0 if exact else 1e-5
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", OPS)
def test_an_op_is_counted_and_right_with_a_cold_and_a_reused_plan(name):
    cases = [(SAMPLES[name][0], name in ALWAYS)]
    # The sample of isin needs its large size to fall back; its own tests cover that.
    cases += [(SOMETIMES[name][2], True)] if name in SOMETIMES and name != "isin" else []
    for sample, falls_back in cases:
        dtype, label = dtype_for(name, sample), OPS[name].label
        assert label.isidentifier()
        own, other = ("aten", "lazy") if falls_back else ("lazy", "aten")
        rl.lazy.ir_cache.reset()
        rounds = []
        for seed in (0, 1):
            actual, counts = run(name, sample, dtype, seed, "compiled")
            assert counts[f"{own}::{label}"] and not counts[f"{other}::{label}"]
            assert_same(name, actual, run(name, sample, dtype, seed, "eager")[0])
            rounds.append(counts)
        cold, reused = rounds
        assert bool(cold["UncachedCompile"]) == bool(cold["MarkStep"])
        if not falls_back:  # Else the sizes of what follows may depend on the data.
            assert (reused["UncachedCompile"], reused["CachedCompile"]) == (0, cold["MarkStep"])
