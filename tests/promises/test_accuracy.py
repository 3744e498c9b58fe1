"""Long reductions stay accurate, and fusion keeps the rounding the program asked for."""

import numpy as np
import pytest
from support import rounds, same, tiled, whole

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def test_float32_sum_does_not_drift_over_millions_of_elements():
    for n, rng in rounds(sizes=(7, 4_000_037), repeats=3):
        value = np.float32(rng.uniform(0.05, 0.15))
        x = rl.full((n,), float(value))
        np.testing.assert_allclose(x.sum().item(), float(value) * n, rtol=1e-5)
        np.testing.assert_allclose((x * 2).mean().item(), float(value) * 2, rtol=1e-5)


def test_half_and_bfloat16_reductions_accumulate_in_a_wider_type():
    for n, rng in rounds():
        for dtype, rtol in ((rl.float16, 2e-3), (rl.bfloat16, 1e-2)):
            a = rng.integers(1, 5, n) / 8
            x = rl.tensor(a).to(dtype)
            assert x.sum().dtype == dtype
            np.testing.assert_allclose(x.sum().item(), a.sum(), rtol=rtol)
            np.testing.assert_allclose((x * 16).mean().item(), a.mean() * 16, rtol=rtol)


def test_variance_survives_a_large_mean():
    for n, rng in rounds():
        a = (rng.standard_normal(n) + 3000).astype(np.float32)
        want = a.astype(np.float64).var(ddof=1)
        np.testing.assert_allclose(rl.tensor(a).var().item(), want, rtol=1e-3)


def test_cast_down_and_up_again_keeps_the_rounding():
    for n, rng in rounds():
        a = (rng.standard_normal(n) * 10).astype(np.float32)
        x = rl.tensor(a)
        same(x.half().float() * 2, a.astype(np.float16).astype(np.float32) * 2)
        same(x.int().float() * 2, np.trunc(a) * 2)


def test_scalar_constants_keep_every_digit():
    for n, rng in rounds():
        for dtype in (np.float32, np.float64):
            a = rng.standard_normal(n).astype(dtype)
            for c in (1 / 7, 3**-0.5):
                same(rl.tensor(a) * c, a * dtype(c))


def test_sums_down_columns_do_not_drift_either():
    for n, rng in rounds(sizes=(7, 1_000_003), repeats=1):
        value = float(np.float32(rng.uniform(0.05, 0.15)))
        x = rl.full((n, 3), value)
        np.testing.assert_allclose(x.sum(0).numpy(), np.full(3, value * n), rtol=1e-5)
        np.testing.assert_allclose(x.t().mean(1).numpy(), np.full(3, value), rtol=1e-5)


def test_a_product_is_rounded_before_the_sum_that_follows_it():
    for n, rng in rounds(repeats=1):
        a, b = rng.standard_normal((2, n)).astype(np.float32)
        same(rl.tensor(a) * rl.tensor(b) - rl.tensor(a * b), np.zeros(n))


def test_additions_are_not_regrouped_and_division_is_not_a_product():
    for n, rng in rounds(repeats=1):
        a = rng.standard_normal(n).astype(np.float32)
        x, big = rl.tensor(a), np.float32(2**20)
        same(x + 2**20 - 2**20, a + big - big)
        same(x / 3 * 3, a / np.float32(3) * np.float32(3))


def test_each_half_precision_op_in_a_chain_rounds():
    for n, _ in rounds(repeats=1):
        for dtype, last_odd in ((rl.float16, 2047), (rl.bfloat16, 255)):
            x = rl.full((n,), last_odd, dtype=dtype)
            same((x + 1 + 1 + 1 - x).float(), np.ones(n))


def test_layer_norm_and_softmax_survive_a_large_mean():
    for n, rng in rounds(sizes=(7, 10_003), repeats=1):
        a = whole(rng, 2, n).astype(np.float64)
        x = rl.tensor(a).float() + 10_000
        normal = (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 1e-5)
        np.testing.assert_allclose(rl.layer_norm(x, (n,)).numpy(), normal, atol=1e-3)
        want = np.exp(a) / np.exp(a).sum(1, keepdims=True)
        np.testing.assert_allclose(x.softmax(1).numpy(), want, rtol=1e-5)


def test_functions_keep_their_digits_near_zero():
    for n, _ in rounds(repeats=1):
        a = tiled([1e-30, -1e-12, 3e-8, -1e-5], n)
        x = rl.tensor(a)
        for function in (rl.tanh, rl.sin, rl.sinh, rl.expm1, rl.log1p):
            np.testing.assert_allclose(function(x).numpy(), a, rtol=1e-5)
