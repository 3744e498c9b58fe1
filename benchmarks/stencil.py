"""Solve the 2-D wave equation on a 1024x1024 grid with slices and in-place updates."""

import harness
import numpy as np
import torch

SIZE, TICKS, DROP = 1024, 20, 16


def tick(height, velocity, stiffness):
    """Advance one time step in place. The top and bottom reflect; the sides are held fixed."""
    laplacian = (
        height[:-2, 1:-1]
        + height[2:, 1:-1]
        + height[1:-1, :-2]
        + height[1:-1, 2:]
        - 4.0 * height[1:-1, 1:-1]
    )
    velocity[1:-1, 1:-1] += stiffness * laplacian
    velocity.mul_(0.999)
    height += velocity
    height[0] = height[1]
    height[-1] = height[-2]


def setup(device):
    rng = harness.rng("stencil field")
    height = torch.from_numpy(0.01 * rng.standard_normal((SIZE, SIZE), dtype=np.float32))
    stiffness = torch.from_numpy(rng.uniform(0.1, 0.3, (SIZE - 2, SIZE - 2)).astype(np.float32))
    height, stiffness = height.to(device), stiffness.to(device)
    velocity = torch.zeros_like(height)
    profile = torch.exp(-torch.linspace(-2.0, 2.0, DROP, device=device).square())
    drop = torch.outer(profile, profile)
    advance = harness.maybe_compile(tick)

    def step(i):
        y, x = harness.rng("stencil drop", i).integers(1, SIZE - DROP, size=2).tolist()
        height[y : y + DROP, x : x + DROP] += drop
        for _ in range(TICKS):
            advance(height, velocity, stiffness)
        return [
            height.square().sum().item(),
            velocity.square().sum().item(),
            height[y, x].item(),
            height[0, x].item(),
        ]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=30, warmup=3, rtol=1e-4, atol=1e-5)
