"""A cached graph is reused only where it is right, and is reused where it can be."""

import numpy as np
import pytest
from support import rounds, same, whole

import rushlight as rl
from rushlight.lazy import metrics

pytestmark = pytest.mark.usefixtures("every_mode")


def test_python_scalar_that_changes_after_being_constant():
    for n, rng in rounds(repeats=1):
        a = whole(rng, n)
        x = rl.tensor(a)
        for s in (2.0, 2.0, 2.0, 2.0, 2.0, 3.0, 1.0, 0.0, 0.5, 2.0):
            same((x * s).clamp(max=s + 4).add(x, alpha=s), np.minimum(a * s, s + 4) + a * s)


def test_scalars_that_were_equal_may_later_differ():
    for n, rng in rounds(repeats=1):
        a = whole(rng, n)
        x = rl.tensor(a)
        for p, q in [(3.0, 3.0)] * 5 + [(3.0, 5.0), (5.0, 3.0)]:
            same(x * p + q, a * p + q)


def test_one_and_one_point_zero_and_true_are_different_scalars():
    for n, _ in rounds():
        x = rl.ones(n, dtype=rl.bool)
        for s, dtype, value in [(1, rl.int64, 2), (1.0, rl.float32, 2), (True, rl.bool, 1)]:
            y = x + s
            assert y.dtype == dtype
            same(y, np.full(n, value))


def test_same_ops_on_inputs_that_start_to_overlap():
    for n, rng in rounds(repeats=1):
        for offset in (n, n, n, n, n, 2, 0):
            a = whole(rng, 2 * n)
            base = rl.tensor(a)
            x, y = base[:n], base[offset : offset + n]
            x.add_(10)
            got = x * y
            a[:n] += 10
            same(got, a[:n] * a[offset : offset + n])


def test_same_shape_with_different_strides():
    for n, rng in rounds(sizes=(3, 331)):
        a = whole(rng, n + 1, 2 * n)
        x = rl.tensor(a)
        for cut, turned in ((np.s_[:n, :n], False), (np.s_[:n, :n], True), (np.s_[1:, ::2], False)):
            ours, theirs = (x[cut].T, a[cut].T) if turned else (x[cut], a[cut])
            same((ours * 2).sum(1), (theirs * 2).sum(1))


def compilations(step, first, later):
    """Return the plans and kernels made for the ``later`` values, once ``first`` has run."""
    step(first)
    metrics.reset()
    for value in later:
        step(value)
    if rl.lazy.current_mode() != "eager":  # Compiling nothing must not mean running nothing.
        assert metrics.counter_value("CachedCompile") >= len(later)
        assert metrics.counter_value("KernelLaunch") >= len(later)
        assert not [name for name in metrics.counter_names() if name.startswith("aten::")]
    return metrics.counter_value("UncachedCompile"), metrics.counter_value("KernelCompile")


def test_new_scalar_every_step_compiles_nothing():
    x = rl.tensor(np.ones(100_003, np.float32))

    def step(rate):
        assert abs((x * rate + 1).amax().item() - (rate + 1)) < 1e-5

    assert compilations(step, 0.25, [0.3 + i / 1000 for i in range(150)]) == (0, 0)


def test_new_length_every_step_compiles_nothing():
    x = rl.tensor(np.ones(101_000, np.float32))

    def step(n):
        assert (x[:n] * 2 + 1).sum().item() == 3 * n

    assert compilations(step, 100_000, range(100_001, 100_151)) == (0, 0)


def test_new_offset_every_step_compiles_nothing():
    x = rl.tensor(np.arange(101_000))

    def step(start):
        assert (x[start : start + 100_000] + 1).amin().item() == start + 1

    assert compilations(step, 2, range(3, 100)) == (0, 0)


def test_sizes_that_were_equal_may_later_differ_or_become_one():
    rng = np.random.default_rng(0)
    for m, n in [(96, 96)] * 3 + [(96, 131), (131, 96), (1, 5000), (5000, 1), (96, 96)]:
        a, b = whole(rng, m, n), whole(rng, n)
        same((rl.tensor(a) * rl.tensor(b)).t().sum(1), (a * b).sum(0))


def test_one_tensor_used_twice_and_then_two_tensors():
    for n, rng in rounds(repeats=1):
        a, b = whole(rng, n), whole(rng, n)
        x, y = rl.tensor(a), rl.tensor(b)
        for other, values in [(x, a)] * 3 + [(y, b), (x, a)]:
            same(x * 2 - other * 2, a * 2 - values * 2)


def test_input_or_intermediate_that_was_dropped_may_later_be_kept():
    for n, rng in rounds(repeats=1):
        for keep in (False, False, False, True):
            a = whole(rng, n)
            x = rl.tensor(a)
            middle = x + 1
            result = middle * 2
            kept = (x, middle) if keep else ()
            del x, middle
            same(result, (a + 1) * 2)
            for added, tensor in enumerate(kept):
                same(tensor, a + added)


def test_shift_that_was_disjoint_may_later_overlap():
    for n, rng in rounds(repeats=1):
        for by in (n, n, n, n - 1, 2):
            a = whole(rng, 2 * n + 1)
            x = rl.tensor(a)
            x[by : by + n] = x[:n] + 1
            a[by : by + n] = a[:n] + 1
            same(x, a)


def test_exponent_that_had_a_shortcut_may_change():
    for n, _ in rounds(repeats=1):
        x = rl.full((n,), 4.0)
        for power in (2.0, 2.0, 2.0, 3.0, 0.5, -1.0, 0.0, 1.5):
            np.testing.assert_allclose((x**power).numpy(), np.full(n, 4**power), rtol=1e-6)
