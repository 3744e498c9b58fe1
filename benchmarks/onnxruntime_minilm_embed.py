"""minilm_embed on ONNX Runtime, with the model exported from PyTorch at set-up."""

import harness
import numpy as np
import torch
from minilm_embed import BATCH, REPO, embed, sentences
from onnxruntime_export import exported
from safetensors.torch import load_file
from torch import nn


class Embedder(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def forward(self, ids, mask):
        return embed(self.weights, ids, mask)


def setup(device):
    encode = harness.text_encoder(REPO)
    model = Embedder(load_file(harness.model_file(REPO, "model.safetensors")))
    examples = tuple(torch.ones(BATCH, 24, dtype=torch.int64) for _ in range(2))
    forward = exported(model, examples, dynamic_shapes=({1: torch.export.Dim.DYNAMIC},) * 2)

    def step(i):
        rows = [encode(sentence) for sentence in sentences(i)]
        longest = max(map(len, rows))
        ids = np.array([row + [0] * (longest - len(row)) for row in rows], np.int64)
        vectors = forward(ids, (ids != 0).astype(np.int64))
        return [*(vectors[1:] @ vectors[0]), *vectors[0, :4]]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=21, warmup=3, rtol=0.0, atol=2e-5, library="onnxruntime")
