"""Fit a tanh network to Poisson's equation on a square, through its second derivatives."""

import math

import harness
import numpy as np
import torch
from torch import nn

WIDTH, DEPTH, INSIDE, BOUNDARY = 128, 4, 4096, 512


def gradient(values, points):
    return torch.autograd.grad(values, points, torch.ones_like(values), create_graph=True)[0]


def residual(model, points):
    slope = gradient(model(points), points)
    u_xx = gradient(slope[:, 0], points)[:, 0]
    u_yy = gradient(slope[:, 1], points)[:, 1]
    forcing = torch.sin(math.pi * points[:, 0]) * torch.sin(math.pi * points[:, 1])
    return u_xx + u_yy + forcing


def sample(i):
    rng = harness.rng("pinn points", i)
    inside = rng.uniform(-1, 1, (INSIDE, 2)).astype(np.float32)
    edge = rng.uniform(-1, 1, (BOUNDARY, 2)).astype(np.float32)
    edge[np.arange(BOUNDARY), rng.integers(2, size=BOUNDARY)] = rng.choice([-1, 1], BOUNDARY)
    return inside, edge


def setup(device):
    layers = [nn.Linear(2, WIDTH), nn.Tanh()]
    for _ in range(DEPTH - 1):
        layers += [nn.Linear(WIDTH, WIDTH), nn.Tanh()]
    model = harness.init_parameters(nn.Sequential(*layers, nn.Linear(WIDTH, 1))).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-4)
    # torch.compile has no second derivatives, so only the boundary term can go through it.
    forward = harness.maybe_compile(model)

    def step(i):
        inside, edge = (torch.from_numpy(points).to(device) for points in sample(i))
        optimizer.zero_grad()
        equation = residual(model, inside.requires_grad_()).square().mean()
        boundary = forward(edge).square().mean()
        (equation + boundary).backward()
        optimizer.step()
        return [equation.item(), boundary.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=15, warmup=3, rtol=1e-4, gflop=7.4)
