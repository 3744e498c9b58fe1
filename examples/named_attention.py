"""Multi-head attention written with named dims, and a mistake that only the names can catch.

    rushlight run examples/named_attention.py

There are as many heads as positions here, so swapping those two dims leaves every shape as it was.
"""

import math
import traceback

import torch
from torch import nn

BATCH, LENGTH, HEADS, WIDTH = 2, 4, 4, 32


class Attention(nn.Module):
    """Causal self-attention from (batch, time, width) to the same."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (
            nn.Linear(width, width, in_name="width", out_name="inner") for _ in range(3)
        )
        self.out = nn.Linear(width, width, in_name="inner", out_name="width")

    def split(self, x):
        return x.unflatten("inner", {"head": self.heads, "depth": -1})

    def weights(self, x):
        """Return how much each position takes from each source: (batch, head, time, source)."""
        query = self.split(self.query(x))
        key = self.split(self.key(x)).rename(time="source")
        scores = torch.by_name(torch.mul, query, key, over="depth") / math.sqrt(key.size("depth"))
        scores = scores.align_to("batch", "head", "time", "source")
        return scores.masked_fill(future(x.size("time")), -math.inf).softmax("source")

    def values(self, x):
        value = self.split(self.value(x)).rename(time="source")
        return value.align_to("batch", "head", "source", "depth")

    def forward(self, x):
        mixed = self.weights(x) @ self.values(x)
        return self.out(mixed.align_to("batch", "time", ...).flatten(["head", "depth"], "inner"))


class ForgetfulAttention(Attention):
    """Leaves its values as (batch, source, head, depth). Without names this would run."""

    def values(self, x):
        return self.split(self.value(x)).rename(time="source")


def future(length):
    return torch.ones(length, length, dtype=torch.bool, names=("time", "source")).triu(1)


def main():
    torch.manual_seed(0)
    x = torch.randn(BATCH, LENGTH, WIDTH, names=("batch", "time", "width"))
    y = Attention(WIDTH, HEADS)(x)
    print(f"Attention gives {y.names} of sizes {tuple(y.shape)}.")
    try:
        ForgetfulAttention(WIDTH, HEADS)(x)
    except RuntimeError as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if frame.filename == __file__][-1]
        print(f"\nWith two dims swapped, line {last.lineno} stops:\n    {last.line}\n{error}")


if __name__ == "__main__":
    main()
