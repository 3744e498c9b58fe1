"""Time a fused pointwise chain against a copy, and a training step of GPT-2 small, on a GPU.

An ordinary PyTorch program: run it on each library, and compare what they print.
"""

import argparse
import statistics
import time

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, HEADS, VOCABULARY = 768, 12, 50304


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        parts = (
            each.unflatten(-1, (HEADS, -1)).transpose(1, 2) for each in self.qkv(x).chunk(3, -1)
        )
        mixed = F.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, layers, length):
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(VOCABULARY, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(length, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(layers)), nn.LayerNorm(WIDTH))

    def forward(self, ids, targets):
        logits = F.linear(self.blocks(F.embedding(ids, self.tokens) + self.positions), self.tokens)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def median_seconds(work, repeats):
    """Return the median time of ``work``, and what it last gave."""
    times = []
    for _ in range(2 * repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[repeats:]), result


def chain(x):
    return torch.where(x.isfinite(), x.abs().tanh(), 0)


def time_chain(args, prepare):
    """Each timing covers several tensors, so that launching is a small part of it."""
    inputs = [torch.randn(args.elements, device="cuda") for _ in range(8)]
    fused = prepare(chain)
    # A clone is free on rushlight, so the copy is a negation, which moves the same bytes.
    copy, _ = median_seconds(lambda: [-x for x in inputs], args.repeats)
    took, _ = median_seconds(lambda: [fused(x) for x in inputs], args.repeats)
    rate = 8 * len(inputs) * args.elements / copy / 1e9
    print(f"pointwise chain: {copy / took:.0%} of a copy's {rate:.0f} GB/s")


def time_training(args, prepare):
    torch.manual_seed(0)
    model = GPT(args.layers, args.length).cuda()
    text = torch.randint(VOCABULARY, (args.batch, args.length + 1)).cuda()
    optimizer, forward = torch.optim.AdamW(model.parameters(), 1e-4), prepare(model)

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = forward(text[:, :-1], text[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    took, loss = median_seconds(step, args.repeats)
    print(f"GPT-2 step: {1000 * took:.1f} ms, ending at a loss of {loss.item():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"elements": 2**26, "layers": 12, "batch": 8, "length": 1024, "repeats": 10}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="(%(default)s)")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    args = parser.parse_args()
    library = torch.Tensor.__module__.partition(".")[0] + " compiled" * args.compile
    print(f"{library} on {torch.cuda.get_device_name()}")
    for measure in (time_chain, time_training):
        measure(args, torch.compile if args.compile else lambda function: function)


if __name__ == "__main__":
    main()
