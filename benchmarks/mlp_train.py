"""Train a 784-512-512-10 classifier with Adam, 128 examples a step."""

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

EXAMPLES, BATCH = 16384, 128


def setup(device):
    rng = harness.rng("mlp data")
    labels = rng.integers(10, size=EXAMPLES)
    images = rng.standard_normal((EXAMPLES, 784), dtype=np.float32)
    centres = 0.05 * rng.standard_normal((10, 784), dtype=np.float32)
    images += centres[labels]

    model = nn.Sequential(
        nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    model = harness.init_parameters(model).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    forward = harness.maybe_compile(model)

    def step(i):
        rows = harness.rng("mlp batch", i).integers(EXAMPLES, size=BATCH)
        x = torch.from_numpy(images[rows]).to(device)
        y = torch.from_numpy(labels[rows]).to(device)
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(x), y)
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=200, warmup=10, rtol=2e-3, gflop=0.41)
