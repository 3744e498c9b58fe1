"""Clean, squash and sum 16M floats, some of which are NaN or infinite."""

import harness
import numpy as np
import torch

COUNT, SLACK = 2**24, 2**20


def score(x, scale):
    finite = torch.isfinite(x)
    clean = torch.where(finite, x, 0.0)
    squashed = torch.tanh(scale * clean + 0.5) * torch.exp(-clean.abs())
    return squashed.sum(), (~finite).sum()


def setup(device):
    rng = harness.rng("pointwise data")
    samples = rng.standard_normal(COUNT + SLACK, dtype=np.float32)
    for special in (np.nan, np.inf, -np.inf):
        samples[rng.integers(samples.size, size=5000)] = special
    signal = torch.from_numpy(samples).to(device)
    run = harness.maybe_compile(score)

    def step(i):
        rng = harness.rng("pointwise window", i)
        start = int(rng.integers(SLACK))
        total, rejected = run(signal[start : start + COUNT], float(rng.uniform(0.5, 2.0)))
        return [total.item(), rejected.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=15, warmup=3, rtol=2e-5)
