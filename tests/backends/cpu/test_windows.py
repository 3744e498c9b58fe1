"""Convolutions large enough for each way of reading windows, on whole numbers, so exactly."""

import numpy as np
import pytest
import torch

import rushlight as rl

# Function, image, filters, options.
CASES = {
    "few channels": ("conv2d", (3, 3, 21, 23), (20, 3, 5, 5), {"stride": 2, "padding": 2}),
    "many channels": ("conv2d", (2, 70, 9, 11), (37, 70, 3, 3), {"padding": 1}),
    "long sum for the weight": ("conv2d", (5, 8, 33, 31), (9, 8, 3, 3), {"padding": (1, 0)}),
    "grouped": ("conv2d", (2, 24, 10, 9), (18, 8, 3, 2), {"groups": 3, "dilation": 2}),
    "depthwise": ("conv2d", (3, 40, 15, 14), (40, 1, 3, 3), {"groups": 40, "padding": 1}),
    "strided depthwise": ("conv2d", (3, 19, 15, 14), (38, 1, 5, 5), {"groups": 19, "stride": 2}),
    "transposed": ("conv_transpose2d", (2, 20, 9, 8), (20, 11, 4, 4), {"stride": 2, "padding": 1}),
    "transposed, uneven": (
        "conv_transpose2d",
        (2, 6, 7, 8),
        (6, 5, 3, 5),
        {"stride": (2, 3), "padding": (0, 3), "output_padding": (1, 2)},
    ),
}


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("every_target")
def test_results_and_both_gradients_are_exact(name, channels_last):
    function, *shapes, options = CASES[name]

    def run(lib):
        rng = np.random.default_rng(0)
        image, filters = (lib.tensor(rng.integers(-2, 3, x).astype(np.float32)) for x in shapes)
        image = image.contiguous(memory_format=lib.channels_last) if channels_last else image
        leaves = image.requires_grad_(), filters.requires_grad_()
        result = getattr(lib.nn.functional, function)(*leaves, **options)
        grad = lib.tensor(rng.integers(-2, 3, result.shape).astype(np.float32))
        return [x.detach().numpy() for x in (result, *lib.autograd.grad(result, leaves, grad))]

    for ours, theirs in zip(run(rl), run(torch)):
        np.testing.assert_array_equal(ours, theirs)
