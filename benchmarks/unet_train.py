"""Train a diffusion U-Net to predict the noise in 8 images of 32x32 a step, with Adam."""

import math

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

EXAMPLES, BATCH, SIZE, WIDTH, TIME_WIDTH, TIMES = 512, 8, 32, 32, 128, 1000


def sinusoids(times):
    half = TIME_WIDTH // 2
    rates = torch.exp(-math.log(10000) * torch.arange(half, device=times.device) / half)
    angles = times[:, None].float() * rates
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.norm1, self.conv1 = nn.GroupNorm(8, inputs), nn.Conv2d(inputs, outputs, 3, padding=1)
        self.time = nn.Linear(TIME_WIDTH, outputs)
        self.norm2, self.conv2 = nn.GroupNorm(8, outputs), nn.Conv2d(outputs, outputs, 3, padding=1)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x, time):
        h = self.conv1(F.silu(self.norm1(x))) + self.time(F.silu(time))[:, :, None, None]
        return self.conv2(F.silu(self.norm2(h))) + self.skip(x)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.time = nn.Sequential(
            nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, TIME_WIDTH)
        )
        self.stem = nn.Conv2d(3, WIDTH, 3, padding=1)
        self.encode1 = Block(WIDTH, WIDTH)
        self.down1 = nn.Conv2d(WIDTH, WIDTH, 3, stride=2, padding=1)
        self.encode2 = Block(WIDTH, 2 * WIDTH)
        self.down2 = nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3, stride=2, padding=1)
        self.middle = Block(2 * WIDTH, 4 * WIDTH)
        self.up2 = nn.ConvTranspose2d(4 * WIDTH, 2 * WIDTH, 4, stride=2, padding=1)
        self.decode2 = Block(4 * WIDTH, 2 * WIDTH)
        self.up1 = nn.Conv2d(2 * WIDTH, WIDTH, 3, padding=1)
        self.decode1 = Block(2 * WIDTH, WIDTH)
        self.head = nn.Sequential(
            nn.GroupNorm(8, WIDTH), nn.SiLU(), nn.Conv2d(WIDTH, 3, 3, padding=1)
        )

    def forward(self, x, times):
        time = self.time(sinusoids(times))
        fine = self.encode1(self.stem(x), time)
        coarse = self.encode2(self.down1(fine), time)
        x = self.middle(self.down2(coarse), time)
        x = self.decode2(torch.cat([self.up2(x), coarse], dim=1), time)
        x = self.up1(F.interpolate(x, scale_factor=2, mode="nearest"))
        return self.head(self.decode1(torch.cat([x, fine], dim=1), time))


def setup(device):
    tiles = harness.rng("unet data").standard_normal((EXAMPLES, 3, 4, 4), dtype=np.float32)
    images = np.tanh(tiles).repeat(SIZE // 4, axis=2).repeat(SIZE // 4, axis=3)
    signal_left = torch.cumprod(1 - torch.linspace(1e-4, 0.02, TIMES, device=device), dim=0)

    model = harness.init_parameters(UNet()).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-4)
    forward = harness.maybe_compile(model)

    def step(i):
        rng = harness.rng("unet batch", i)
        clean = torch.from_numpy(images[rng.integers(EXAMPLES, size=BATCH)]).to(device)
        noise = torch.from_numpy(rng.standard_normal(clean.shape, dtype=np.float32)).to(device)
        times = torch.from_numpy(rng.integers(TIMES, size=BATCH)).to(device)
        kept = signal_left[times].view(-1, 1, 1, 1)
        optimizer.zero_grad()
        loss = F.mse_loss(forward(kept.sqrt() * clean + (1 - kept).sqrt() * noise, times), noise)
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=15, warmup=3, rtol=1e-4, gflop=6.8)
