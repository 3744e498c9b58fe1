"""Train a convolutional Wasserstein critic with a gradient penalty, on 32 pairs of images."""

import harness
import numpy as np
import torch
from torch import nn

EXAMPLES, BATCH, SIZE, WIDTH, PENALTY = 512, 32, 32, 48, 10.0


def make_critic():
    return nn.Sequential(
        nn.Conv2d(3, WIDTH, 4, stride=2, padding=1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(WIDTH, 2 * WIDTH, 4, stride=2, padding=1),
        nn.InstanceNorm2d(2 * WIDTH, affine=True),
        nn.LeakyReLU(0.2),
        nn.Conv2d(2 * WIDTH, 4 * WIDTH, 4, stride=2, padding=1),
        nn.InstanceNorm2d(4 * WIDTH, affine=True),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(4 * WIDTH * (SIZE // 8) ** 2, 1),
    )


def gradient_penalty(critic, real, fake, share):
    mixed = (share * real + (1 - share) * fake).requires_grad_()
    scores = critic(mixed)
    (slope,) = torch.autograd.grad(scores, mixed, torch.ones_like(scores), create_graph=True)
    return ((slope.flatten(1).norm(2, dim=1) - 1) ** 2).mean()


def setup(device):
    tiles = harness.rng("critic data").standard_normal((EXAMPLES, 3, 8, 8), dtype=np.float32)
    images = np.tanh(tiles).repeat(SIZE // 8, axis=2).repeat(SIZE // 8, axis=3)

    critic = harness.init_parameters(make_critic()).to(device)
    optimizer = torch.optim.Adam(critic.parameters(), lr=1e-4, betas=(0.5, 0.9))
    # torch.compile has no second derivatives, so the penalty cannot go through it.
    forward = harness.maybe_compile(critic)

    def step(i):
        rng = harness.rng("critic batch", i)
        real = torch.from_numpy(images[rng.integers(EXAMPLES, size=BATCH)]).to(device)
        noise = torch.from_numpy(rng.standard_normal(real.shape, dtype=np.float32)).to(device)
        share = torch.from_numpy(rng.random((BATCH, 1, 1, 1), dtype=np.float32)).to(device)
        fake = noise.tanh()
        optimizer.zero_grad()
        distance = forward(real).mean() - forward(fake).mean()
        penalty = gradient_penalty(critic, real, fake, share)
        (PENALTY * penalty - distance).backward()
        optimizer.step()
        return [distance.item(), penalty.item()]

    return step


if __name__ == "__main__":
    # The distance passes near zero, where PyTorch on one thread and on two differ by 1e-5.
    harness.main(setup, steps=15, warmup=3, rtol=1e-4, atol=5e-5, gflop=7.6)
