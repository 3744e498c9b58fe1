"""Train a small character-level GPT on a text file, then print a sample of its writing.

This is an ordinary PyTorch program. To run it on rushlight:

    rushlight run examples/char_gpt.py book.txt
"""

import argparse
import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

try:
    from tqdm import tqdm
except ImportError as error:
    sys.exit(f"{error}. It comes with the examples extra: pip install '.[examples]'")

PROJECT = Path(__file__).resolve().parents[1]
OWN_TEXT = ("README.md", "docs/*.md", "src/**/*.py")


class Block(nn.Module):
    def __init__(self, width, heads, dropout):
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.projection = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, x):
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.query_key_value(x).chunk(3, dim=-1)
        )
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.projection(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class CharGPT(nn.Module):
    def __init__(self, alphabet_size, context, width, heads, layers, dropout):
        super().__init__()
        self.characters = nn.Embedding(alphabet_size, width)
        self.positions = nn.Embedding(context, width)
        for embedding in (self.characters, self.positions):
            nn.init.normal_(embedding.weight, std=0.02)
        self.blocks = nn.Sequential(*(Block(width, heads, dropout) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, alphabet_size))

    def forward(self, ids):
        x = self.characters(ids) + self.positions(torch.arange(ids.size(1), device=ids.device))
        return self.head(self.blocks(x))


def train(model, data, args):
    """Learn to predict each character of random windows of ``data``. Return the last loss."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps, args.lr / 10)
    window = torch.arange(args.context + 1)
    with tqdm(range(args.steps), desc="training", unit="step") as progress:
        for _ in progress:
            batch = data[torch.randint(len(data) - args.context, (args.batch, 1)) + window]
            batch = batch.to(args.device)
            logits = model(batch[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            if not math.isfinite(loss.item()):
                fail("training has diverged; try a smaller --lr")
    return loss.item()


@torch.no_grad()
def sample(model, first, count, context):
    """Yield ``count`` character numbers that follow the number ``first``."""
    ids, device = [first], model.characters.weight.device
    for _ in range(count):
        logits = model(torch.tensor([ids[-context:]], device=device))[0, -1]
        ids.append(torch.multinomial((logits / 0.8).softmax(dim=-1), 1).item())
        yield ids[-1]


def fail(message):
    sys.exit(f"char_gpt.py: {message}")


def read(path, encoding):
    try:
        return path.read_text(encoding)
    except OSError as error:
        fail(f"cannot read {path}: {error.strerror}")
    except UnicodeError as error:
        fail(f"cannot decode {path}: {error}. Name its encoding with --encoding")
    except LookupError:
        fail(f"{encoding} is not a known text encoding")


def training_text(args):
    if args.file is None:
        paths = [path for pattern in OWN_TEXT for path in sorted(PROJECT.glob(pattern))]
        name, text = "the project's own text", "".join(read(path, "utf-8") for path in paths)
    else:
        name, text = args.file, read(args.file, args.encoding)
    if not text:
        fail(f"{name} is empty")
    if len(text) <= args.context:
        fail(
            f"{name} is too short: it has {len(text)} characters, "
            f"and --context {args.context} needs {args.context + 1}"
        )
    return text


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="the text (by default, this project's docs and source)")
    add("--encoding", default="utf-8-sig", help="of the file (UTF-8, with or without a BOM)")
    add("--steps", type=int, default=1000, help="training steps (%(default)s)")
    add("--batch", type=int, default=16, help="windows of text in a step (%(default)s)")
    add("--context", type=int, default=64, help="characters in a window (%(default)s)")
    add("--width", type=int, default=128, help="features for each character (%(default)s)")
    add("--heads", type=int, default=4, help="attention heads (%(default)s)")
    add("--layers", type=int, default=3, help="transformer blocks (%(default)s)")
    add("--dropout", type=float, default=0.0, help="share of features to drop (%(default)s)")
    add("--lr", type=float, default=2e-3, help="the first learning rate (%(default)s)")
    add("--sample", type=int, default=400, help="characters to write at the end (%(default)s)")
    add("--seed", type=int, default=0, help="for weights, batches and the sample (%(default)s)")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where to train (%(default)s)")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs an NVIDIA GPU and the cuda extra")
    for name in ("steps", "batch", "context", "width", "heads", "layers", "lr", "sample"):
        if not getattr(args, name) > 0:
            parser.error(f"--{name} must be above 0")
    if not 0 <= args.dropout < 1:
        parser.error("--dropout must be at least 0 and below 1")
    if args.width % args.heads:
        parser.error("--width must be a multiple of --heads")
    return args


def main():
    args = parse_arguments()
    text = training_text(args)
    alphabet = sorted(set(text))
    numbers = {character: number for number, character in enumerate(alphabet)}
    data = torch.tensor([numbers[character] for character in text])

    torch.manual_seed(args.seed)
    model = CharGPT(len(alphabet), args.context, args.width, args.heads, args.layers, args.dropout)
    model.to(args.device)
    size = sum(parameter.numel() for parameter in model.parameters())
    print(f"{len(text):,} characters, {len(alphabet):,} distinct; {size:,} parameters", flush=True)
    print(f"last loss: {train(model, data, args):.3f}\n")

    sys.stdout.reconfigure(errors="replace")
    first = numbers.get("\n", numbers[text[0]])
    for number in sample(model.eval(), first, args.sample, args.context):
        print(alphabet[number], end="", flush=True)
    print()


if __name__ == "__main__":
    main()
