"""Train a two-layer Llama-style model with AdamW, on one sequence of 1,024 tokens a step."""

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

VOCAB, WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS, BATCH, LENGTH = 1024, 256, 704, 8, 2, 2, 1, 1024
DEPTH = WIDTH // HEADS


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.query = nn.Linear(WIDTH, HEADS * DEPTH, bias=False)
        self.key = nn.Linear(WIDTH, KV_HEADS * DEPTH, bias=False)
        self.value = nn.Linear(WIDTH, KV_HEADS * DEPTH, bias=False)
        self.out = nn.Linear(HEADS * DEPTH, WIDTH, bias=False)
        self.mlp_norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.gate = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.up = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x, cos, sin):
        batch, length, _ = x.shape
        h = self.attention_norm(x)
        q, k, v = (
            project(h).view(batch, length, -1, DEPTH).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(
            rotate(q, cos, sin), rotate(k, cos, sin), v, is_causal=True, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, -1))
        h = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(VOCAB, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.head = nn.Linear(WIDTH, VOCAB, bias=False)
        rates = 1.0 / 10000 ** (torch.arange(0, DEPTH, 2).float() / DEPTH)
        angles = torch.outer(torch.arange(LENGTH).float(), rates).repeat(1, 2)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, ids):
        x = self.tokens(ids)
        for block in self.blocks:
            x = block(x, self.cos[: ids.size(1)], self.sin[: ids.size(1)])
        return self.head(self.norm(x))


def setup(device):
    # A random walk over the vocabulary: each token has three possible successors.
    text = np.cumsum(harness.rng("llama data").choice([1, 7, 31], size=200_000)) % VOCAB

    model = harness.init_parameters(Llama(), gain=0.5).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, betas=(0.9, 0.95), weight_decay=0.1)
    forward = harness.maybe_compile(model)

    def step(i):
        starts = harness.rng("llama batch", i).integers(len(text) - LENGTH, size=(BATCH, 1))
        window = torch.from_numpy(text[starts + np.arange(LENGTH + 1)]).to(device)
        logits = forward(window[:, :-1])
        loss = F.cross_entropy(logits.flatten(0, 1), window[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return [loss.item()]

    return step


if __name__ == "__main__":
    # Attention is counted below the diagonal only.
    harness.main(setup, steps=10, warmup=3, rtol=1e-4, gflop=13.5)
