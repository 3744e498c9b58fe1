"""Helpers that many tests share."""

import os
import subprocess
import sys
import textwrap

import numpy as np

import rushlight as rl

NAN, INF = float("nan"), float("inf")


def rounds(sizes=(7, 100_003), repeats=4):
    """Yield (size, generator): tiny and large, each repeated with fresh data."""
    for n in sizes:
        for i in range(repeats):
            print(f"size {n}, round {i}")  # The last line names the failing round.
            yield n, np.random.default_rng([n, i])


def whole(rng, *shape):
    """Small whole numbers as float32, so that arithmetic on them is exact.

    ``rng`` is a NumPy generator or a seed.
    """
    return np.random.default_rng(rng).integers(-9, 10, shape).astype(np.float32)


def tiled(values, n, dtype=np.float32):
    """The values repeated to length n."""
    return np.resize(np.array(values, dtype=dtype), n)


def same(tensor, expected):
    """Assert equality in shape and in every value; NaN equals NaN."""
    got, expected = tensor.detach().numpy(), np.asarray(expected)
    assert got.shape == expected.shape, f"shape {got.shape}, expected {expected.shape}"
    np.testing.assert_array_equal(got, expected)


def same_list(tensor, expected):
    """Like `same`, but never shows the tensor's memory to NumPy."""
    assert tuple(tensor.shape) == np.shape(expected), f"shape {tuple(tensor.shape)}"
    np.testing.assert_array_equal(np.array(tensor.tolist()), expected)


def run_python(source):
    """Run a program in a new process, in the calling thread's mode, and return its output."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, "RUSHLIGHT_MODE": rl.lazy.current_mode()},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
