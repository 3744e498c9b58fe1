import math

import numpy as np
import pytest
import torch
from counting import counted

import rushlight as rl

# (batch shape, queries, keys, width, value width): partial panels, tiles and blocks each way.
SIZES = [
    ((2, 3), 16, 1, 1, 1),
    ((), 17, 5, 3, 9),
    ((3,), 128, 128, 64, 64),
    ((1, 2), 131, 290, 20, 33),
    ((1, 1), 600, 101, 8, 17),
    ((1,), 40, 40, 256, 256),
]
MASKS = ["none", "causal", "bool", "padding", "float"]


def attend(lib, arrays, mask, **options):
    *operands, grad = (lib.tensor(each) for each in arrays)
    operands = [each.requires_grad_() for each in operands]
    mask = None if mask is None else lib.tensor(mask)
    result = lib.nn.functional.scaled_dot_product_attention(*operands, mask, **options)
    result.backward(grad)
    return [result.detach().numpy(), *(each.grad.numpy() for each in operands)]


def check(arrays, mask=None, **options):
    wide_mask = mask if mask is None or mask.dtype == bool else mask.astype(np.float64)
    expected = attend(torch, [each.astype(np.float64) for each in arrays], wide_mask, **options)
    tolerance = 1e-12 if arrays[0].dtype == np.float64 else 2e-5
    for got, wanted in zip(attend(rl, arrays, mask, **options), expected):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def draw(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def mask_of(kind, batch, queries, keys, dtype):
    (noise,) = draw(dtype, (*batch, queries, keys))
    noise[..., 3, :] = -math.inf  # This query sees nothing.
    return {"bool": noise > 0, "padding": noise[..., :1, :] > -1, "float": noise}.get(kind)


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.usefixtures("every_target")
def test_results_and_gradients_match_pytorch(dtype, kind):
    for batch, queries, keys, width, value_width in SIZES:
        sizes = (queries, width), (keys, width), (keys, value_width), (queries, value_width)
        arrays = draw(dtype, *(batch + each for each in sizes))
        check(arrays, mask_of(kind, batch, queries, keys, dtype), is_causal=kind == "causal")


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("mask_shape", [None, (1, 1), (2, 1, 1, 50), (6, 1, 50)])
@pytest.mark.usefixtures("every_mode")
def test_grouped_heads_share_their_keys(queries, mask_shape):
    own, shared = (2, 6, queries, 8), (2, 2, 50, 8)
    mask = mask_shape and draw("float32", mask_shape)[0]
    check(draw("float32", own, shared, shared, own), mask, enable_gqa=True, scale=0.3)


@pytest.mark.usefixtures("every_mode")
def test_batches_broadcast():
    check(draw("float32", (2, 1, 30, 8), (3, 20, 8), (1, 1, 20, 4), (2, 3, 30, 4)))


@pytest.mark.usefixtures("every_mode")
def test_a_mask_that_swamps_the_scores_keeps_the_gradients():
    arrays = draw("float32", *[(2, 20, 4)] * 4)
    mask = np.full((20, 20), -1e30, np.float32)
    result, _, _, by_value = attend(rl, arrays, mask)
    np.testing.assert_allclose(result[:, 0], arrays[2].mean(1), atol=1e-6)
    np.testing.assert_allclose(by_value[:, 0], arrays[3].mean(1), atol=1e-6)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.usefixtures("every_mode")
def test_a_bad_score_spoils_its_own_query_alone(bad):
    x, mask = rl.ones(150, 4), rl.zeros(150, 150)
    mask[7, 100] = bad
    result = rl.nn.functional.scaled_dot_product_attention(x, x, x, mask)
    assert result.isnan().all(1).nonzero().tolist() == [[7]]
    assert result.isnan().sum() == 4


@pytest.mark.usefixtures("every_mode")
def test_second_derivatives_are_those_of_the_scores():
    (x,) = draw("float64", (2, 16, 3))
    attention = rl.nn.functional.scaled_dot_product_attention
    inputs = rl.tensor(x, requires_grad=True), rl.tensor(x[:, :5] * 2, requires_grad=True)
    assert rl.autograd.gradgradcheck(
        lambda q, k: attention(q, k, k, is_causal=True), inputs, fast_mode=True
    )


def test_memory_is_linear_in_the_length():
    length = 4096
    x = rl.randn(1, 2, length, 8, requires_grad=True)
    reports = []
    rl._runtime.observers.listeners.append(lambda report, _: reports.append(report))
    try:
        with counted():
            attention = rl.nn.functional.scaled_dot_product_attention
            attention(x, x, x, is_causal=True).sum().backward()
    finally:
        rl._runtime.observers.listeners.pop()
    largest = max(call.result.nbytes for report in reports for call in report.calls)
    arena = max(report.binding.arena.nbytes for report in reports)
    assert max(largest, arena) < 20 * x.nbytes < length * length
