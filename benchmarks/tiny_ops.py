"""Steer a point towards moving targets: tiny tensors and an .item() in every iteration."""

import harness
import numpy as np
import torch

SIZE, ITERATIONS = 8, 200


def update(position, velocity, target, coupling):
    error = target - position
    force = torch.tanh(coupling @ error) + 0.5 * error.clamp(-1.0, 1.0)
    velocity = 0.7 * velocity + 0.1 * force
    return position + velocity, velocity, (error * error).sum().sqrt()


def setup(device):
    noise = harness.rng("tiny coupling").standard_normal((SIZE, SIZE), dtype=np.float32)
    coupling = torch.eye(SIZE, device=device) + 0.1 * torch.from_numpy(noise).to(device)
    advance = harness.maybe_compile(update)

    def step(i):
        path = harness.rng("tiny path", i).standard_normal((ITERATIONS, SIZE), dtype=np.float32)
        targets = torch.from_numpy(path).to(device)
        position = torch.zeros(SIZE, device=device)
        velocity = torch.zeros(SIZE, device=device)
        total = 0.0
        for t in range(ITERATIONS):
            position, velocity, distance = advance(position, velocity, targets[t], coupling)
            miss = distance.item()
            if miss > 3.0:
                velocity = velocity * (3.0 / miss)
            total += miss
        return [total / ITERATIONS, *position.tolist()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=100, warmup=5, rtol=1e-5, atol=1e-5)
