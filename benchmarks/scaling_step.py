"""Train one model at one size for a few steps, and report its arithmetic, time and memory.

scaling.py runs this on each library. Usage: scaling_step.py MODEL BATCH LENGTH
"""

import json
import statistics
import sys
import time
from typing import NamedTuple

import cnn_train
import gpt_train
import harness
import lstm_train
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

WARMUP, STEPS = 2, 3


class Task(NamedTuple):
    """``multiplies`` counts those of a forward pass, in products and convolutions."""

    model: nn.Module
    inputs: np.ndarray
    multiplies: int


class Recurrent(lstm_train.LanguageModel):
    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return super().forward(ids, None)[0]


def noise(*shape: int) -> np.ndarray:
    return harness.rng("scaling inputs").standard_normal(shape, dtype=np.float32)


def tokens(vocabulary: int, *shape: int) -> np.ndarray:
    return harness.rng("scaling inputs").integers(vocabulary, size=shape)


def matrix_entries(*modules: nn.Module) -> int:
    return sum(p.numel() for module in modules for p in module.parameters() if p.ndim > 1)


def mlp(batch: int, length: int) -> Task:
    model = nn.Sequential(
        nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    return Task(model, noise(batch, 784), batch * matrix_entries(model))


def cnn(batch: int, length: int) -> Task:
    stages = [cnn_train.stage(*channels) for channels in [(3, 32), (32, 64), (64, 128)]]
    model = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
    multiplies = sum(
        matrix_entries(stage[0]) * side**2 + matrix_entries(stage[-1]) * (side // 2) ** 2
        for stage, side in zip(stages, (32, 16, 8))
    )
    return Task(model, noise(batch, 3, 32, 32), batch * multiplies)


def lstm(batch: int, length: int) -> Task:
    model = Recurrent()
    multiplies = batch * length * matrix_entries(model.lstm, model.head)
    return Task(model, tokens(lstm_train.VOCAB, batch, length), multiplies)


def transformer(batch: int, length: int) -> Task:
    vocabulary, width = gpt_train.VOCAB, gpt_train.WIDTH
    blocks, head = [gpt_train.Block() for _ in range(2)], nn.Linear(width, vocabulary)
    model = nn.Sequential(nn.Embedding(vocabulary, width), *blocks, nn.LayerNorm(width), head)
    attention = len(blocks) * length * width  # two products, below the diagonal only
    multiplies = batch * length * (matrix_entries(*blocks, head) + attention)
    return Task(model, tokens(vocabulary, batch, length), multiplies)


MODELS = {each.__name__: each for each in (mlp, cnn, lstm, transformer)}


def train(model: nn.Module, inputs: np.ndarray, steps: int) -> tuple[list[float], list[float]]:
    """Return each step's loss and seconds."""
    optimizer = torch.optim.SGD(harness.init_parameters(model).parameters(), lr=1e-2, momentum=0.9)
    x, losses, seconds = torch.from_numpy(inputs), [], []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        logits = model(x).flatten(0, -2)
        loss = F.cross_entropy(logits, torch.arange(len(logits)) % 10)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    return losses, seconds


def main() -> None:
    name, batch, length = sys.argv[1:]
    # Both libraries put off large imports until a first step, so take one before the baseline.
    train(nn.Linear(128, 128), noise(128, 128), steps=2)
    baseline = harness.peak_rss_mib()
    task = MODELS[name](int(batch), int(length))
    losses, seconds = train(task.model, task.inputs, WARMUP + STEPS)
    report = {
        "library": harness.library_name(),
        "gflop": 6 * task.multiplies / 1e9,  # a multiply and an add, forward and in two gradients
        "step_ms": 1e3 * statistics.median(seconds[WARMUP:]),
        "added_mib": harness.peak_rss_mib() - baseline,
        "rtol": 2e-4,
        "atol": 0.0,
        "values": [losses],
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
