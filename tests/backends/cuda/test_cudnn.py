import numpy as np
import pytest
import torch
from counting import counted
from emulated_gpu import cudnn_frontend
from nn_parity import normal

import rushlight as rl

pytestmark = pytest.mark.usefixtures("compiled")

# The function, the sizes of image and weight, its options, and whether cuDNN takes it.
CONVOLUTIONS = [
    ("conv2d", (2, 6, 9, 8), (5, 6, 3, 2), {"stride": 2, "padding": 1}, True),
    ("conv2d", (1, 1, 7, 7), (3, 1, 1, 1), {}, True),
    ("conv2d", (2, 10, 9, 8), (12, 5, 3, 3), {"groups": 2, "dilation": 2}, True),
    ("conv1d", (2, 3, 11), (4, 3, 3), {"stride": 3, "padding": 2}, True),
    ("conv3d", (2, 2, 4, 5, 3), (3, 2, 2, 3, 1), {}, True),
    ("conv_transpose2d", (2, 6, 4, 5), (6, 3, 3, 3), {"stride": 2, "output_padding": 1}, True),
    ("conv_transpose1d", (2, 3, 5), (3, 2, 2), {"dilation": 3, "output_padding": 2}, False),
    ("conv2d", (2, 3, 6, 5), (4, 3, 2, 2), {"padding": "same"}, False),
    ("conv2d", (2, 6, 9, 8), (6, 1, 3, 3), {"groups": 6}, False),
]


def whole(seed, shape):
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(np.float32)


def convolved(lib, device, dtype, function, image, weight, options):
    leaves = [lib.tensor(whole(0, x)).to(device, dtype).requires_grad_() for x in (image, weight)]
    result = getattr(lib, function)(*leaves, **options).relu()
    grad = lib.tensor(whole(1, result.shape)).to(device, dtype)
    return [each.tolist() for each in (result, *lib.autograd.grad(result, leaves, grad))]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16], ids=str)
@pytest.mark.parametrize("case", CONVOLUTIONS, ids=lambda case: f"{case[0]} {case[3]}")
@pytest.mark.slow
def test_convolutions_and_their_gradients_agree(gpu, request, case, dtype):
    cudnn_frontend.executed.clear()
    ours = convolved(rl, gpu, dtype, *case[:-1])
    for found, expected in zip(ours, convolved(torch, "cpu", torch.float32, *case[:-1])):
        np.testing.assert_array_equal(found, expected)
    if "emulated" in request.fixturenames:
        used = sorted(name for name, _ in cudnn_frontend.executed)
        assert used == ["dgrad", "fprop", "wgrad"] * case[-1]


def test_a_convolution_runs_with_the_switches_of_its_call(emulated):
    x, results = rl.ones(1, 2, 3, 3, device=emulated), []
    cudnn_frontend.executed.clear()
    for flags in ({}, {"allow_tf32": False}, {"deterministic": True}, {"enabled": False}):
        with rl.backends.cudnn.flags(**{"enabled": True} | flags):
            results.append(rl.conv2d(x, x))
    assert [each.item() for each in results] == [18] * 4
    barred = [set(notes) - {"DOWN_CONVERT_INPUTS"} for _, notes in cudnn_frontend.executed]
    assert barred == [set(), {"TENSOR_CORE"}, {"NONDETERMINISTIC"}]


def test_images_keep_their_channels_last_between_convolutions(emulated):
    x, weight = (rl.ones(4, 4, size, size, device=emulated) for size in (9, 3))
    weight = weight.contiguous(memory_format=rl.channels_last)
    with counted() as counts:
        result = rl.conv2d(rl.conv2d(rl.conv2d(x, weight).relu(), weight).relu(), weight).sum()
    assert result.item() == 36**3 * 144
    assert counts["KernelLaunch"] == 7  # One copy, three convolutions, and one kernel after each.


def split(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


LAYOUTS = {
    "fused": lambda x: [split(each, 2) for each in x.chunk(3, -1)],
    "contiguous": lambda x: [split(each, 2).contiguous() for each in x.chunk(3, -1)],
    "one head": lambda x: [split(each, 1) for each in x[:1].chunk(3, -1)],
    "unaligned": lambda x: [split(x[..., at : at + 16], 2) for at in (1, 3, 30)],
    "grouped": lambda x: [split(x[..., :32], 4), split(x[..., 32:], 2), split(x[..., :16], 2)],
}


def attended(lib, device, dtype, layout, causal, order=1):
    leaf = lib.tensor(normal(2, 64, 48)).bfloat16().to(device, dtype).requires_grad_()
    result = lib.nn.functional.scaled_dot_product_attention(
        *LAYOUTS[layout](leaf), is_causal=causal, enable_gqa=layout == "grouped"
    )
    (grad,) = lib.autograd.grad(result[..., 0].sum(), leaf, create_graph=order > 1)
    if order > 1:
        (grad,) = lib.autograd.grad(grad[..., ::5].sum(), leaf)
    return [each.detach().float().cpu().numpy() for each in (result, grad)]


def assert_close_in_bfloat16(ours, theirs):
    for found, expected in zip(ours, theirs):
        np.testing.assert_allclose(found, expected, atol=2**-6 * abs(expected).max())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_attention_and_its_gradients_agree(gpu, request, layout, causal):
    cudnn_frontend.executed.clear()
    expected = attended(torch, "cpu", torch.float64, layout, causal)
    assert_close_in_bfloat16(attended(rl, gpu, rl.bfloat16, layout, causal), expected)
    with rl.lazy.mode("eager"):
        assert_close_in_bfloat16(attended(rl, gpu, rl.float16, layout, causal), expected)
    if "emulated" in request.fixturenames:
        assert [name for name, _ in cudnn_frontend.executed] == ["sdpa", "sdpa_backward"]


def test_attention_has_a_second_derivative(gpu):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = attended(torch, "cpu", torch.float64, "fused", True, order=2)
    assert_close_in_bfloat16(attended(rl, gpu, rl.float16, "fused", True, order=2), expected)


def test_the_library_and_numpy_can_take_each_others_statistics(gpu):
    def grad(first, second):
        leaf = rl.tensor(normal(1, 2, 64, 8)).to(gpu, rl.bfloat16).requires_grad_()
        with rl.lazy.mode(first):
            result = rl.nn.functional.scaled_dot_product_attention(leaf, leaf, leaf)
            rl.lazy.mark_step()
        with rl.lazy.mode(second):
            return rl.autograd.grad(result, leaf, leaf.detach())[0].float().cpu().numpy()

    mixed = grad("eager", "compiled"), grad("compiled", "eager")
    assert_close_in_bfloat16(mixed, [grad("eager", "eager")] * 2)


def test_lengths_that_change_stay_away_from_the_library(emulated):
    cudnn_frontend.executed.clear()
    for length in (1, 63, 65):
        x = rl.ones(1, 2, length, 8, dtype=rl.bfloat16, device=emulated)
        assert rl.nn.functional.scaled_dot_product_attention(x, x, x).min() == 1
    assert not cudnn_frontend.executed
