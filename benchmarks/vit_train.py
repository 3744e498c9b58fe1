"""Train a six-layer vision transformer with AdamW, on 16 images of 64x64 a step."""

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

EXAMPLES, BATCH, SIZE, PATCH, CLASSES = 512, 16, 64, 8, 10
WIDTH, HEADS, LAYERS = 192, 3, 6


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, (SIZE // PATCH) ** 2 + 1, WIDTH))
        layer = nn.TransformerEncoderLayer(
            WIDTH, HEADS, 4 * WIDTH, 0.0, activation="gelu", batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False)
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(x.size(0), -1, -1), x], dim=1) + self.positions
        return self.head(self.norm(self.encoder(x)[:, 0]))


def setup(device):
    rng = harness.rng("vit data")
    labels = rng.integers(CLASSES, size=EXAMPLES)
    textures = rng.standard_normal((CLASSES, 3, PATCH, PATCH), dtype=np.float32)
    images = rng.standard_normal((EXAMPLES, 3, SIZE, SIZE), dtype=np.float32)
    images += 0.2 * np.tile(textures, (1, 1, SIZE // PATCH, SIZE // PATCH))[labels]

    model = harness.init_parameters(VisionTransformer(), gain=0.5).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.05)
    forward = harness.maybe_compile(model)

    def step(i):
        rows = harness.rng("vit batch", i).integers(EXAMPLES, size=BATCH)
        x = torch.from_numpy(images[rows]).to(device)
        y = torch.from_numpy(labels[rows]).to(device)
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(x), y, label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=10, warmup=3, rtol=1e-4, gflop=17.6)
