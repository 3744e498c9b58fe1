"""Time gpt_train with names on its activations against the same model without. rushlight only."""

import argparse
import math
import statistics
import sys
import time

import gpt_train
import torch
import torch.nn.functional as F
from gpt_train import HEADS, LAYERS, VOCAB, WIDTH
from torch import nn


class Block(gpt_train.Block):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, in_name="width", out_name="qkv")
        self.out = nn.Linear(WIDTH, WIDTH, in_name="mixed", out_name="width")
        self.mlp[0] = nn.Linear(WIDTH, 4 * WIDTH, in_name="width", out_name="hidden")
        self.mlp[2] = nn.Linear(4 * WIDTH, WIDTH, in_name="hidden", out_name="width")

    def forward(self, x):
        sizes = {"part": 3, "head": HEADS, "depth": -1}
        qkv = self.qkv(self.attention_norm(x)).unflatten("qkv", sizes)
        q, k, v = qkv.align_to("part", "batch", "head", "time", "depth").unbind("part")
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose("head", "time").flatten(["head", "depth"], "mixed"))
        return x + self.mlp(self.mlp_norm(x))


class GPT(gpt_train.GPT):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(VOCAB, WIDTH, out_name="width")
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.head = nn.Linear(WIDTH, VOCAB, bias=False, in_name="width", out_name="vocab")
        self.head.weight = self.tokens.weight

    def forward(self, ids):
        return super().forward(ids.refine_names("batch", "time"))


def timed(step, i):
    start = time.perf_counter()
    (loss,) = step(i)
    # A step leaves its update pending, which would otherwise be charged to the other model.
    torch.lazy.mark_step()
    return time.perf_counter() - start, loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30, help="timed steps of each model")
    parser.add_argument("--warmup", type=int, default=3, help="untimed steps before them")
    args = parser.parse_args()
    if args.steps < 1 or args.warmup < 0:
        parser.error("--steps must be at least 1, and --warmup at least 0")

    steps = [gpt_train.setup("cpu", model) for model in (gpt_train.GPT, GPT)]
    times = []
    for i in range(args.warmup + args.steps):
        seconds, losses = zip(*(timed(step, i) for step in steps))
        if not math.isclose(*losses, rel_tol=2e-4):
            sys.exit(f"step {i}: the loss is {losses[0]} without names, but {losses[1]} with them")
        times.append(seconds)
    plain, named = map(statistics.median, zip(*times[args.warmup :]))
    print(f"unnamed {plain * 1e3:.1f} ms, named {named * 1e3:.1f} ms, ratio {named / plain:.3f}")


if __name__ == "__main__":
    main()
