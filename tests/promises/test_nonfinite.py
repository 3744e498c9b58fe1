"""NaN, infinity and signed zero survive simplification, fusion and vectorisation."""

import numpy as np
import pytest
from support import INF, NAN, rounds, same, tiled, whole

import rushlight as rl
import rushlight.nn.functional as F

pytestmark = pytest.mark.usefixtures("every_mode")


def test_algebraic_identities_do_not_erase_nan():
    for n, _ in rounds():
        x = rl.tensor(tiled([NAN, INF, -INF, 2, 0], n))
        same(x * 0, tiled([NAN, NAN, NAN, 0, 0], n))
        same(x - x, tiled([NAN, NAN, NAN, 0, 0], n))
        same(x / x, tiled([NAN, NAN, NAN, 1, NAN], n))
        same(x != x, tiled([1, 0, 0, 0, 0], n, bool))


def test_relu_clamp_and_maximum_keep_nan_from_either_side():
    for n, rng in rounds():
        a, b = whole(rng, n), whole(rng, n)
        a[::3], b[1::3] = NAN, NAN
        x, y = rl.tensor(a), rl.tensor(b)
        same(rl.relu(x), np.maximum(a, 0))
        same(x.clamp(-2, 2), np.clip(a, -2, 2))
        same(rl.maximum(x, y), np.maximum(a, b))
        same(rl.minimum(x, y), np.minimum(a, b))


def test_max_and_argmax_find_a_single_nan_anywhere():
    for n, rng in rounds():
        for at in (0, n // 2, n - 1):
            a = whole(rng, n)
            a[at] = NAN
            x = rl.tensor(a) + 1
            same(rl.stack([x.max(), x.min()]), [NAN, NAN])
            assert (x.argmax().item(), x.argmin().item()) == (at, at)


def test_sort_orders_nan_above_infinity():
    for n, rng in rounds():
        a = whole(rng, n)
        a[[0, 2, 3]] = NAN, INF, -INF
        x = rl.tensor(a)
        same(x.sort().values, np.sort(a))
        same(x.sort(descending=True).values, np.sort(a)[::-1])


def test_isfinite_is_true_for_every_integer_and_bool():
    for n, _ in rounds():
        for dtype in (np.uint8, np.int8, np.int16, np.int32, np.int64):
            info = np.iinfo(dtype)
            x = rl.tensor(tiled([info.min, 0, info.max], n, dtype))
            same(rl.isfinite(x), np.ones(n, bool))
            same(rl.isinf(x) | rl.isnan(x), np.zeros(n, bool))
        same(rl.isfinite(rl.tensor(tiled([1, 0], n, bool))), np.ones(n, bool))


def test_isfinite_on_each_float_dtype():
    for n, _ in rounds():
        for dtype in (rl.float16, rl.bfloat16, rl.float32, rl.float64):
            top = rl.finfo(dtype).max
            x = rl.tensor(tiled([top, -top, 0, INF, -INF, NAN], n, np.float64)).to(dtype)
            assert rl.isfinite(x).dtype == rl.bool
            same(rl.isfinite(x), tiled([1, 1, 1, 0, 0, 0], n, bool))
            same(rl.isfinite(x + x), tiled([0, 0, 1, 0, 0, 0], n, bool))


def test_isfinite_on_complex_looks_at_both_parts():
    values = [complex(1, 2), complex(1, INF), complex(-INF, 1), complex(0, NAN)]
    for n, _ in rounds():
        z = rl.tensor(tiled(values, n, np.complex64))
        same(rl.isfinite(z), tiled([1, 0, 0, 0], n, bool))
        same(rl.isinf(z), tiled([0, 1, 1, 0], n, bool))
        same(rl.isnan(z), tiled([0, 0, 0, 1], n, bool))


def test_float_division_by_zero_follows_the_sign_of_the_zero():
    for n, _ in rounds():
        x = rl.tensor(tiled([1, -1, 0], n))
        same(x / 0.0, tiled([INF, -INF, NAN], n))
        same(x / -0.0, tiled([-INF, INF, NAN], n))
        same(x / -rl.zeros(n), tiled([-INF, INF, NAN], n))


def test_where_does_not_leak_the_branch_it_did_not_take():
    for n, _ in rounds():
        x = rl.tensor(tiled([4, 0, -1, INF], n))
        picked = rl.where((x > 0) & (x < 9), 1 / x.sqrt(), rl.zeros(n))
        np.testing.assert_allclose(picked.numpy(), tiled([0.5, 0, 0, 0], n), rtol=1e-6)


def test_saturating_functions_stay_finite_on_huge_inputs():
    for n, _ in rounds():
        x = rl.tensor(tiled([-1e30, -200, 200, 1e30], n))
        for got, want in [
            (rl.sigmoid(x), [0, 0, 1, 1]),
            (rl.tanh(x), [-1, -1, 1, 1]),
            (F.softplus(x), [0, 0, 200, 1e30]),
            (rl.exp(x), [0, 0, INF, INF]),
        ]:
            np.testing.assert_allclose(got.numpy(), tiled(want, n), rtol=1e-6, atol=1e-30)


def test_adding_zero_and_negating_keep_the_sign_of_zero_right():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([0.0, -0.0], n))
        same(1 / (x + 0.0), np.full(n, INF))
        same(1 / (0.0 - x), np.full(n, INF))
        same(1 / x.abs(), np.full(n, INF))
        same(1 / (x * 1), tiled([INF, -INF], n))


def test_negated_comparison_is_not_the_opposite_comparison():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([NAN, 1, -1], n))
        same(~(x < 0), tiled([1, 1, 0], n, bool))
        same(rl.where(x > 0, x, 0.0), tiled([0, 1, 0], n))


def test_zero_times_infinity_is_nan_inside_a_matrix_product():
    for n, _ in rounds(sizes=(3, 131), repeats=1):
        a, b = np.zeros((n, n), np.float32), np.ones((n, n), np.float32)
        b[-1, -1] = INF
        want = np.zeros((n, n))
        want[:, -1] = NAN
        same(rl.tensor(a) @ rl.tensor(b), want)


def test_masked_softmax_is_zero_where_masked_and_nan_in_a_fully_masked_row():
    for n, _ in rounds(repeats=1):
        x = rl.full((2, n), -INF)
        x[0, -1] = 5
        same(x.softmax(1), [np.arange(n) == n - 1, np.full(n, NAN)])
        same(x.logsumexp(1), [5, -INF])


def test_vector_math_at_special_values():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([NAN, INF, -INF, 0], n))
        same(x.exp(), tiled([NAN, INF, 0, 1], n))
        same(x.log(), tiled([NAN, INF, NAN, -INF], n))
        same(x.tanh(), tiled([NAN, 1, -1, 0], n))
        same(x.erf(), tiled([NAN, 1, -1, 0], n))
        same(x.sin(), tiled([NAN, NAN, NAN, 0], n))


def test_subnormal_numbers_are_not_flushed():
    for n, _ in rounds(repeats=1):
        a = tiled([1e-40, 1e-45], n)
        x = rl.tensor(a)
        same(x * 2, a * 2)
        np.testing.assert_allclose(x.log().numpy(), np.log(a.astype(np.float64)), rtol=1e-6)


def test_nan_with_a_full_payload_stays_nan_in_half_types():
    for n, _ in rounds(repeats=1):
        x = rl.tensor(tiled([0x7FFFFFFF, 0x7F800001, 0xFFFFFFFF], n, np.uint32).view(np.float32))
        for dtype in (rl.float16, rl.bfloat16):
            same(x.to(dtype).float(), np.full(n, NAN))
