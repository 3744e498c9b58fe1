"""Continue a prompt by 64 greedy tokens with GPT-2, growing the KV cache by concatenation."""

import harness
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file
from torch import nn

REPO = "openai-community/gpt2"
VOCAB, CONTEXT, WIDTH, HEADS, LAYERS, NEW_TOKENS = 50257, 1024, 768, 12, 12, 64
OPENINGS = [
    "the keeper of the lighthouse wrote in her diary that",
    "scientists announced",
    "a small town on the northern coast of Scotland voted, after a long debate, to",
    "the best way to learn mathematics was",
    "nobody on board the ship could explain why the",
]


class Affine(nn.Module):
    """A linear layer whose weight is stored as (inputs, outputs), as in the checkpoint."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.empty(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1 = nn.LayerNorm(WIDTH)
        self.attn = nn.ModuleDict(
            {"c_attn": Affine(WIDTH, 3 * WIDTH), "c_proj": Affine(WIDTH, WIDTH)}
        )
        self.ln_2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.ModuleDict(
            {"c_fc": Affine(WIDTH, 4 * WIDTH), "c_proj": Affine(4 * WIDTH, WIDTH)}
        )

    def forward(self, x, past):
        q, k, v = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in self.attn.c_attn(self.ln_1(x)).chunk(3, dim=-1)
        )
        if past is not None:
            k = torch.cat([past[0], k], dim=2)
            v = torch.cat([past[1], v], dim=2)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=past is None)
        x = x + self.attn.c_proj(mixed.transpose(1, 2).flatten(2))
        hidden = F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh")
        return x + self.mlp.c_proj(hidden), (k, v)


class GPT2(nn.Module):
    def __init__(self):
        super().__init__()
        self.wte = nn.Embedding(VOCAB, WIDTH)
        self.wpe = nn.Embedding(CONTEXT, WIDTH)
        self.h = nn.ModuleList(Block() for _ in range(LAYERS))
        self.ln_f = nn.LayerNorm(WIDTH)

    def forward(self, ids, cache=None):
        """Take a whole prompt, or one token and a cache; return next logits and a new cache."""
        seen = 0 if cache is None else cache[0][0].size(2)
        x = self.wte(ids) + self.wpe(torch.arange(seen, seen + ids.size(1), device=ids.device))
        grown = []
        for block, past in zip(self.h, cache or [None] * LAYERS, strict=True):
            x, present = block(x, past)
            grown.append(present)
        return F.linear(self.ln_f(x[:, -1]), self.wte.weight), grown


def prompt(i):
    year = harness.rng("gpt2 prompt", i).integers(1800, 2020)
    return f"In {year}, {OPENINGS[i % len(OPENINGS)]}"


def setup(device):
    encode = harness.text_encoder(REPO)
    arrays = load_file(harness.model_file(REPO, "model.safetensors"))
    model = GPT2()
    weights = {name: torch.from_numpy(arrays[name]) for name in model.state_dict()}
    model.load_state_dict(weights, assign=True)
    forward = harness.maybe_compile(model.to(device).eval())

    @torch.no_grad()
    def step(i):
        ids = torch.tensor([encode(prompt(i))], device=device)
        cache, tokens, scores = None, [], []
        for _ in range(NEW_TOKENS):
            logits, cache = forward(ids, cache)
            score, ids = logits.log_softmax(dim=-1).max(dim=-1, keepdim=True)
            tokens.append(ids.item())  # a reader sees each token as it arrives
            scores.append(score)
        return [*tokens, torch.cat(scores).mean().item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=2, warmup=2, rtol=0.0, atol=1e-3, gigabytes=31.6)
