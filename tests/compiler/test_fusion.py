import numpy as np
import pytest
import torch
from counting import counted, fallbacks

import rushlight as rl


def chain(lib, x, w, b):
    finite = lib.isfinite(x)
    clean = lib.where(finite, x, 0.0)
    return (lib.tanh(clean * 1.5 + 0.5) * lib.exp(-clean.abs())).sum(-1), (~finite).sum(-1)


def gelu_layer(lib, x, w, b):
    return lib.nn.functional.gelu(lib.nn.functional.linear(x, w, b))


ONE_KERNEL = {
    "layer norm": lambda lib, x, w, b: lib.nn.functional.layer_norm(x, (96,), w[0], b),
    "residual and layer norm": lambda lib, x, w, b: (y := x + b, lib.layer_norm(y, (96,))),
    "softmax": lambda lib, x, w, b: x.softmax(-1),
    "softmax down columns": lambda lib, x, w, b: x.softmax(1),
    "masked log softmax": lambda lib, x, w, b: (x / 3).masked_fill(b > 1, -1e9).log_softmax(-1),
    "linear, bias and GELU": gelu_layer,
    "product and residual": lambda lib, x, w, b: x + (x @ w + b),
    "chain with two sums": chain,
    "two moments": lambda lib, x, w, b: (x.mean(-1), x.amax(-1)),
    "maximum and where it is": lambda lib, x, w, b: tuple(x.max(-1)),
    "view of a chain": lambda lib, x, w, b: (x * b + 1)[1:, ::2].transpose(0, 2).exp(),
    "embedding and sum": lambda lib, x, w, b: w[lib.arange(200).view(4, 50) % 96] + x,
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_runs_as_one_kernel(name):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in [(4, 50, 96), (96, 96), (96,)]]
    with rl.lazy.mode("auto"), counted() as counts:
        got = ONE_KERNEL[name](rl, *map(rl.tensor, arrays))
    assert (counts["KernelLaunch"], fallbacks(counts)) == (1, [])
    expected = ONE_KERNEL[name](torch, *map(torch.tensor, arrays))
    for ours, theirs in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, expected))):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("compiled")
def test_work_that_nothing_holds_is_not_done():
    x = rl.tensor(np.ones((50, 50), np.float32))
    with counted() as counts:
        (x @ x).exp().sum()
    assert counts["KernelLaunch"] == 0


@pytest.mark.usefixtures("compiled")
def test_a_chain_of_scalars_is_not_computed_again_by_each_reader():
    x, scale, results = rl.ones(100), rl.zeros(()), []
    with counted() as counts:
        for _ in range(40):
            scale = scale * 1.0 + 1.0
            results.append(x * scale)
    assert [each[0].item() for each in results] == list(range(1, 41))
    assert counts["KernelCompile"] < 12
