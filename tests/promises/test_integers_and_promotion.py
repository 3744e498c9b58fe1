"""Integer arithmetic, division rules and result dtypes."""

import numpy as np
import pytest
from support import rounds, same, tiled

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def test_uint8_wraps_before_it_is_widened():
    for n, rng in rounds():
        a = rng.integers(128, 256, n).astype(np.uint8)
        x = rl.tensor(a)
        same((x + x).to(rl.int32), (a.astype(np.int32) * 2) % 256)
        same((x + x) // 2, a - 128)


def test_signed_overflow_wraps_inside_a_comparison():
    for n, _ in rounds():
        x = rl.tensor(tiled([2**31 - 1, 5], n, np.int32))
        same(x + 1 > x, tiled([0, 1], n, bool))
        same((x * 2).long(), tiled([-2, 10], n, np.int64))


def test_integer_division_and_remainder_with_negative_operands():
    for n, rng in rounds():
        a, b = rng.integers(-50, 50, n), rng.choice([-7, -2, -1, 3, 8], n)
        x, y = rl.tensor(a), rl.tensor(b)
        same(x // y, a // b)
        same(x % y, a % b)
        same(rl.fmod(x, y), np.fmod(a, b))
        same(rl.div(x, y, rounding_mode="trunc"), np.trunc(a / b))


def test_integer_division_by_zero_raises_and_the_process_lives():
    for n, rng in rounds():
        b = rng.integers(1, 9, n)
        x = rl.arange(n)
        same(x // rl.tensor(b), np.arange(n) // b)
        b[-1] = 0
        with pytest.raises(RuntimeError):
            (x // rl.tensor(b)).tolist()


def test_most_negative_integer_divided_by_minus_one_wraps():
    for n, _ in rounds():
        x = rl.tensor(tiled([-(2**31), 6], n, np.int32))
        y = rl.full((n,), -1, dtype=rl.int32)
        same(x // y, tiled([-(2**31), -6], n, np.int32))


def test_float_floor_division_is_not_floor_of_the_rounded_quotient():
    for n, _ in rounds():
        x = rl.tensor(tiled([1.0, 2.0, -1.0, 7.5], n, np.float64))
        y = rl.tensor(tiled([0.1, 0.2, 0.1, -2.0], n, np.float64))
        same(x // y, tiled([9, 9, -10, -4], n))


def test_int64_beyond_float_precision_stays_exact():
    for n, rng in rounds():
        a = 2**60 + rng.integers(0, 100, n)
        x = rl.tensor(a)
        same(x + 1, a + 1)
        same(x // 3, a // 3)
        same(x == 2**60 + 1, a == 2**60 + 1)
        assert x.max().item() == int(a.max())


def test_sums_of_small_integers_and_bools_are_int64():
    for n, rng in rounds():
        a = rng.integers(100, 128, n).astype(np.int8)
        x = rl.tensor(a)
        assert x.sum().dtype == x.cumsum(0).dtype == (x > 110).sum().dtype == rl.int64
        same(x.cumsum(0), a.astype(np.int64).cumsum())
        assert x.sum().item() == a.sum(dtype=np.int64)
        assert (x > 110).sum().item() == (a > 110).sum()


def test_result_dtypes_follow_pytorch_and_not_numpy():
    for n, _ in rounds():

        def ones(dtype, n=n):
            return rl.ones(n, dtype=dtype)

        for got, dtype, value in [
            (ones(rl.int64) + ones(rl.float16), rl.float16, 2),
            (ones(rl.int64) * 2.5, rl.float32, 2.5),
            (ones(rl.int32) / 2, rl.float32, 0.5),
            (ones(rl.uint8) + ones(rl.int8), rl.int16, 2),
            (ones(rl.float16) + ones(rl.bfloat16), rl.float32, 2),
            (ones(rl.float32) + rl.tensor(1.0, dtype=rl.float64), rl.float32, 2),
            (ones(rl.int32) + rl.tensor(1.0, dtype=rl.float64), rl.float64, 2),
            (ones(rl.bool) + ones(rl.bool), rl.bool, 1),
        ]:
            assert got.dtype == dtype
            same(got.double(), np.full(n, value))


def test_most_negative_int64_survives_remainder_negation_and_abs():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([-(2**63), 7], n, np.int64))
        same(x % rl.full((n,), -1), np.zeros(n))
        same(-x < 0, np.ones(n, bool))
        same(x.abs() < 0, tiled([1, 0], n, bool))


def test_shifts_by_the_width_or_more_empty_the_integer():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([5, -5], n, np.int32))
        by = rl.tensor(tiled([32, 33, 100], n, np.int32))
        same(x << by, np.zeros(n))
        same(x >> by, tiled([0, -1], n))


def test_uint8_is_unsigned_in_comparisons_casts_and_extremes():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([200, 100], n, np.uint8))
        same(x > 127, tiled([1, 0], n, bool))
        same(x.float(), tiled([200, 100], n))
        same(x >> 1, tiled([100, 50], n))
        assert (x.max().item(), x.argmin().item()) == (200, 1)


def test_any_nonzero_value_converts_to_true_and_true_counts_as_one():
    for n, _ in rounds(repeats=1):
        same(rl.tensor(tiled([256, 2, 0, -1], n, np.int32)).bool().int(), tiled([1, 1, 0, 1], n))
        flags = rl.tensor(tiled([0.25, float("nan"), -0.0], n)).bool()
        same((flags + flags).float(), tiled([1, 1, 0], n))


def test_in_place_op_keeps_its_dtype_or_refuses():
    for n, _ in rounds(repeats=1):
        x = rl.full((n,), 100, dtype=rl.int8)
        x += rl.full((n,), 100)
        with pytest.raises(RuntimeError):
            x *= 0.5
        assert x.dtype == rl.int8
        same(x.long(), np.full(n, -56))
