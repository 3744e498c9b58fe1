"""mlp_train in JAX, with the whole step under jit."""

from functools import partial

import harness
import jax
import numpy as np
from jax_training import adam, cross_entropy, initial_state, linear
from mlp_train import BATCH, EXAMPLES
from torch import nn


def loss_of(weights, x, y):
    for name in ("0", "2"):
        x = jax.nn.relu(linear(weights, name, x))
    return cross_entropy(linear(weights, "4", x), y)


@partial(jax.jit, donate_argnums=0)
def train(state, count, x, y):
    loss, grads = jax.value_and_grad(loss_of)(state[0], x, y)
    return adam(state, grads, count, rate=1e-4), loss


def setup(device):
    rng = harness.rng("mlp data")
    labels = rng.integers(10, size=EXAMPLES)
    images = rng.standard_normal((EXAMPLES, 784), dtype=np.float32)
    images += 0.05 * rng.standard_normal((10, 784), dtype=np.float32)[labels]
    # Weights are seeded by name, and these are the names in mlp_train's model.
    layers = {"0": nn.Linear(784, 512), "2": nn.Linear(512, 512), "4": nn.Linear(512, 10)}
    state = initial_state(harness.init_parameters(nn.ModuleDict(layers)))

    def step(i):
        nonlocal state
        rows = harness.rng("mlp batch", i).integers(EXAMPLES, size=BATCH)
        state, loss = train(state, i + 1.0, images[rows], labels[rows])
        return [loss.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=200, warmup=10, rtol=2e-3, library="jax")
