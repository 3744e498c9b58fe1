"""resnet18_infer on ONNX Runtime, with the model exported from PyTorch at set-up."""

import harness
import numpy as np
import torch
from onnxruntime_export import exported
from resnet18_infer import BATCH, CANVAS, REPO, SIZE, ResNet18, make_canvas
from safetensors.torch import load_file


def setup(device):
    model = ResNet18()
    model.load_state_dict(load_file(harness.model_file(REPO, "model.safetensors")))
    forward = exported(model, (torch.zeros(BATCH, 3, SIZE, SIZE),))
    canvas = make_canvas()

    def step(i):
        corners = harness.rng("resnet batch", i).integers(CANVAS - SIZE, size=(BATCH, 2))
        logits = forward(np.stack([canvas[:, y : y + SIZE, x : x + SIZE] for y, x in corners]))
        peaks = logits.max(axis=1)
        return [*peaks, *(peaks + np.log(np.exp(logits - peaks[:, None]).sum(axis=1)))]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=10, warmup=2, rtol=0.0, atol=1e-3, library="onnxruntime")
