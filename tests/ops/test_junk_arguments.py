"""Whatever an op is given, it raises or answers; and it does the same when compiled."""

import os
import random
import warnings

import numpy as np
import pytest

import rushlight as rl
from rushlight._ops import table

TRIES = int(os.environ.get("RUSHLIGHT_TEST_JUNK_TRIES", "40"))
JUNK = [None, True, 0, 1, -1, 2, 3, -7, 2**62, -(2**63), 2**70, 0.5, float("nan"), "a", rl.int64]
JUNK += [(), (0,), (1, 0), (2, 3), (3, -1), (2**40, 2**40), [0.5], (None,)]
SHAPES = [(), (0,), (1,), (3,), (2, 3), (2, 3), (3, 2), (3, 3), (2, 0), (1, 2, 3)]
DTYPES = ["float32"] * 4 + ["int64"] * 2 + ["bool", "uint8"]
FUNCTIONS = {name: op.function for name, op in table.OPS.items() if name != "set_printoptions"}


def tensor(rng):
    shape, values = rng.choice(SHAPES), np.random.default_rng(rng.getrandbits(32))
    return rl.tensor(values.integers(-1, 4, shape).astype(rng.choice(DTYPES)))


def argument(rng):
    kind = rng.random()
    if kind < 0.1:
        return [tensor(rng), tensor(rng)]
    return tensor(rng) if kind < 0.55 else rng.choice(JUNK)


def outcome(name, seed, mode):
    rng = random.Random(f"{name} {seed}")
    args = [tensor(rng) if seed % 4 else argument(rng)]
    args += [argument(rng) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
    rl.manual_seed(0)
    with rl.lazy.mode(mode), warnings.catch_warnings(action="ignore"):
        try:
            result = FUNCTIONS[name](*args)
            results = result if isinstance(result, tuple) else (result,)
            found = [x.tolist() for x in results if isinstance(x, rl.Tensor) and x.numel() < 10**4]
            rl.lazy.mark_step()
        except Exception:
            return args, None
    return args, found


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.slow
def test_junk_raises_or_answers_alike_in_both_modes(name):
    rl.lazy.metrics.reset()
    for seed in range(TRIES):
        (args, eager), (_, compiled) = (outcome(name, seed, x) for x in ("eager", "compiled"))
        assert (eager is None) == (compiled is None), args
        for ours, reference in zip(compiled or (), eager or (), strict=True):
            if name.endswith("_lowrank"):  # Rounding decides the signs of singular vectors.
                ours, reference = np.abs(ours), np.abs(reference)
            np.testing.assert_allclose(ours, reference, rtol=1e-4, atol=1e-5, err_msg=str(args))
        assert not rl.lazy.metrics.counter_value("CompilerFailure"), args
