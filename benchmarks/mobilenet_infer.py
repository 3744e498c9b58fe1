"""Classify eight 224x224 images a step with a MobileNetV2 whose weights are seeded."""

import harness
import numpy as np
import torch
from torch import nn

EXAMPLES, BATCH, SIZE = 32, 8, 224
# Each stage's expansion, channels, blocks and first stride.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def conv_bn(inputs, outputs, kernel, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class InvertedResidual(nn.Module):
    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        hidden = inputs * expansion
        widen = [*conv_bn(inputs, hidden, 1), nn.ReLU6(inplace=True)] if expansion > 1 else []
        depthwise = [*conv_bn(hidden, hidden, 3, stride, groups=hidden), nn.ReLU6(inplace=True)]
        self.body = nn.Sequential(*widen, *depthwise, *conv_bn(hidden, outputs, 1))
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x):
        return x + self.body(x) if self.residual else self.body(x)


def make_model():
    layers, inputs = [*conv_bn(3, 32, 3, stride=2), nn.ReLU6(inplace=True)], 32
    for expansion, outputs, blocks, stride in STAGES:
        for block in range(blocks):
            layers.append(InvertedResidual(inputs, outputs, 1 if block else stride, expansion))
            inputs = outputs
    layers += [*conv_bn(inputs, 1280, 1), nn.ReLU6(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000))


def setup(device):
    rng = harness.rng("mobilenet data")
    images = rng.standard_normal((EXAMPLES, 3, SIZE, SIZE), dtype=np.float32)
    images += rng.standard_normal((EXAMPLES, 3, 1, 1), dtype=np.float32)
    # This gain keeps activations near one, so that the logits still depend on the image.
    model = harness.init_parameters(make_model(), gain=1.2)
    forward = harness.maybe_compile(model.to(device).eval())

    @torch.no_grad()
    def step(i):
        rows = harness.rng("mobilenet batch", i).integers(EXAMPLES, size=BATCH)
        logits = forward(torch.from_numpy(images[rows]).to(device))
        return logits.amax(dim=1).tolist() + logits.logsumexp(dim=1).tolist()

    return step


if __name__ == "__main__":
    harness.main(setup, steps=10, warmup=2, rtol=0.0, atol=1e-4, gflop=4.8)
