"""Embed 16 sentences a step with MiniLM. The padded length changes from batch to batch."""

import math

import harness
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file

REPO = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH, HEADS, LAYERS, BATCH = 384, 12, 6, 16
SUBJECTS = ["the committee", "a tired violinist", "our neighbour's dog", "nobody", "the compiler"]
VERBS = ["ignored", "carefully measured", "fell in love with", "sold", "complained about"]
OBJECTS = ["the tide tables", "an unusually large pumpkin", "it", "last year's budget", "Lisbon"]


def sentences(i):
    rng = harness.rng("minilm batch", i)
    most_clauses = 1 + 3 * i % 7

    def clause():
        return " ".join(words[rng.integers(len(words))] for words in (SUBJECTS, VERBS, OBJECTS))

    return [
        ", and ".join(clause() for _ in range(rng.integers(1, most_clauses + 1))) + "."
        for _ in range(BATCH)
    ]


def embed(weights, ids, mask):
    """Return one unit vector per sentence: the mean of the encoder's unpadded outputs."""

    def linear(name, x):
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name, x):
        scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return F.layer_norm(x, (WIDTH,), scale, shift, eps=1e-12)

    batch, length = ids.shape
    x = F.embedding(ids, weights["embeddings.word_embeddings.weight"])
    x = x + weights["embeddings.position_embeddings.weight"][:length]
    x = norm("embeddings", x + weights["embeddings.token_type_embeddings.weight"][0])
    padding = (mask == 0)[:, None, None, :]
    for index in range(LAYERS):
        layer = f"encoder.layer.{index}"
        q, k, v = (
            linear(f"{layer}.attention.self.{role}", x)
            .view(batch, length, HEADS, -1)
            .transpose(1, 2)
            for role in ("query", "key", "value")
        )
        scores = q @ k.transpose(-2, -1) / math.sqrt(WIDTH // HEADS)
        mixed = scores.masked_fill(padding, -math.inf).softmax(dim=-1) @ v
        mixed = mixed.transpose(1, 2).reshape(batch, length, WIDTH)
        x = norm(f"{layer}.attention.output", x + linear(f"{layer}.attention.output.dense", mixed))
        hidden = F.gelu(linear(f"{layer}.intermediate.dense", x))
        x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", hidden))
    keep = mask.unsqueeze(-1).to(x.dtype)
    return F.normalize((x * keep).sum(dim=1) / keep.sum(dim=1), dim=-1)


def setup(device):
    encode = harness.text_encoder(REPO)
    arrays = load_file(harness.model_file(REPO, "model.safetensors"))
    weights = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
    forward = harness.maybe_compile(embed)

    @torch.inference_mode()
    def step(i):
        rows = [encode(sentence) for sentence in sentences(i)]
        longest = max(map(len, rows))
        ids = torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=device)
        mask = (ids != 0).long()
        vectors = forward(weights, ids, mask)
        similarities = vectors[1:] @ vectors[0]
        return similarities.tolist() + vectors[0, :4].tolist()

    return step


if __name__ == "__main__":
    harness.main(setup, steps=21, warmup=3, rtol=0.0, atol=2e-5, gflop=14.8)
