"""Continue a prompt with pretrained GPT-2, printing each token as it comes.

This is an ordinary PyTorch program. To run it on rushlight:

    rushlight run examples/gpt2.py "Once upon a time"
"""

import argparse
import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.numpy import load_file
from torch import nn

try:
    from tokenizers import Tokenizer
except ImportError as error:
    sys.exit(f"{error}. It comes with the examples extra: pip install '.[examples]'")

FILES = ("config.json", "tokenizer.json", "model.safetensors")
# Settings that would change the model's arithmetic, with the values that this program implements.
ASSUMED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


def placeholder(*shape):
    """Return a tensor that holds no memory, to be replaced by one from the checkpoint."""
    return torch.empty(shape, device="meta")


class Affine(nn.Module):
    """A linear layer whose weight is (inputs, outputs), as in the checkpoint."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(placeholder(inputs, outputs))
        self.bias = nn.Parameter(placeholder(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        inner = config.get("n_inner") or 4 * width
        self.heads = config["n_head"]
        self.ln_1 = nn.LayerNorm(width, eps)
        self.attn = nn.ModuleDict(
            {"c_attn": Affine(width, 3 * width), "c_proj": Affine(width, width)}
        )
        self.ln_2 = nn.LayerNorm(width, eps)
        self.mlp = nn.ModuleDict({"c_fc": Affine(width, inner), "c_proj": Affine(inner, width)})

    def forward(self, x, past):
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.attn.c_attn(self.ln_1(x)).chunk(3, dim=-1)
        )
        if past is not None:
            key, value = torch.cat([past[0], key], dim=2), torch.cat([past[1], value], dim=2)
        # With a cache there is one new token, and it may see all that came before.
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=past is None)
        x = x + self.attn.c_proj(mixed.transpose(1, 2).flatten(2))
        hidden = F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh")
        return x + self.mlp.c_proj(hidden), (key, value)


class GPT2(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config["n_embd"]
        self.wte = nn.Embedding.from_pretrained(placeholder(config["vocab_size"], width))
        self.wpe = nn.Embedding.from_pretrained(placeholder(config["n_positions"], width))
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width, config["layer_norm_epsilon"])

    def forward(self, ids, cache=None):
        """Take a prompt, or one token and a cache. Return the next logits and a longer cache."""
        seen = cache[0][0].size(2) if cache else 0
        x = self.wte(ids) + self.wpe(torch.arange(seen, seen + ids.size(1), device=ids.device))
        longer = []
        for block, past in zip(self.h, cache or [None] * len(self.h)):
            x, present = block(x, past)
            longer.append(present)
        return F.linear(self.ln_f(x[0, -1]), self.wte.weight), longer


def choose(logits, temperature, top_k):
    if temperature == 0:
        return logits.argmax().item()
    best, tokens = logits.topk(min(top_k or len(logits), len(logits)))
    # With the largest at zero and in double precision, a tiny temperature cannot overflow.
    chances = ((best - best[0]).double() / temperature).softmax(dim=-1)
    return tokens[torch.multinomial(chances, 1)].item()


@torch.no_grad()
def generate(model, prompt, count, temperature, top_k, end_token):
    """Yield up to ``count`` tokens that follow the tokens of ``prompt``."""
    ids, cache = prompt, None
    for _ in range(count):
        logits, cache = model(torch.tensor([ids], device=model.wte.weight.device), cache)
        ids = [choose(logits, temperature, top_k)]
        if ids[0] == end_token:
            return
        yield ids[0]


def stream_text(tokenizer, tokens):
    """Yield the text of ``tokens`` piece by piece, holding back a character until it is whole."""
    ids, text, shown = [], "", 0
    for token in tokens:
        ids.append(token)
        text = tokenizer.decode(ids)
        whole = len(text.rstrip("\N{REPLACEMENT CHARACTER}"))
        yield text[shown:whole]
        shown = whole
    yield text[shown:]


def fail(message):
    sys.exit(f"gpt2.py: {message}")


def locate(model, name):
    """Return the path of one of a model's files, downloading it the first time."""
    folder = Path(model)
    if folder.is_dir():
        if not (folder / name).is_file():
            fail(f"{folder / name} is missing; a model's folder holds {', '.join(FILES)}")
        return folder / name

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))
    except errors.HFValidationError:
        fail(f"there is no folder {model}")
    except errors.LocalEntryNotFoundError:
        fail(
            f"{model} is not a folder, and its {name} could not be downloaded. Check the network "
            f"connection, or give --model a folder that holds {', '.join(FILES)}"
        )
    except (OSError, errors.HTTPError) as error:
        fail(f"{model} is not a folder, and its {name} could not be downloaded: {error}")


def load(model, name, reader, *arguments):
    path = locate(model, name)
    try:
        return reader(path, *arguments)
    except KeyError as error:
        fail(f"{path} has no {error}")
    except Exception as error:  # The tokenizers library raises nothing narrower.
        fail(f"cannot use {path}: {error}")


def read_config(path):
    config = json.loads(path.read_bytes())
    for name, value in ASSUMED.items():
        if config.get(name, value) != value:
            raise ValueError(f"{name} is {config[name]!r}, and only {value!r} is supported")
    return config, GPT2(config)


def read_tokenizer(path):
    tokenizer = Tokenizer.from_file(str(path))
    # From version 1 on, a tokenizer must be compiled before use.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def read_weights(path, model):
    arrays = {name.removeprefix("transformer."): each for name, each in load_file(path).items()}
    weights = {name: torch.from_numpy(arrays[name]).float() for name in model.state_dict()}
    model.load_state_dict(weights, assign=True)


def encode(tokenizer, prompt):
    try:
        prompt.encode()
    except UnicodeEncodeError:
        fail(f"the prompt is not valid {sys.getfilesystemencoding()} text")
    encoding = tokenizer.encode(prompt)
    return [token for token, real in zip(encoding.ids, encoding.attention_mask) if real]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("prompt", help="the text to continue")
    add("--model", default="openai-community/gpt2", help="a folder or a name (%(default)s)")
    add("--tokens", type=int, default=64, help="the most tokens to add (%(default)s)")
    add("--temperature", type=float, default=0.8, help="0 takes the likeliest token (%(default)s)")
    add("--top-k", type=int, default=40, help="tokens to draw from; 0 for all (%(default)s)")
    add("--seed", type=int, help="makes the draws repeatable")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where to run (%(default)s)")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs an NVIDIA GPU and the cuda extra")
    if not args.prompt:
        parser.error("the prompt is empty")
    for name in ("tokens", "temperature", "top_k"):
        if not getattr(args, name) >= 0:
            parser.error(f"--{name.replace('_', '-')} must be at least 0")
    return args


def main():
    args = parse_arguments()
    config, model = load(args.model, "config.json", read_config)
    tokenizer = load(args.model, "tokenizer.json", read_tokenizer)
    prompt, context = encode(tokenizer, args.prompt), config["n_positions"]
    if len(prompt) >= context:
        fail(f"the prompt is too long: {len(prompt)} tokens, and this model takes {context - 1}")
    count = min(args.tokens, context - len(prompt))
    if count < args.tokens:
        print(f"The model's context has room for only {count} more tokens.", file=sys.stderr)
    load(args.model, "model.safetensors", read_weights, model)
    model.to(args.device)
    if args.seed is not None:
        torch.manual_seed(args.seed)

    sys.stdout.reconfigure(errors="replace")
    print(args.prompt, end="", flush=True)
    end_token = config.get("eos_token_id")
    tokens = generate(model.eval(), prompt, count, args.temperature, args.top_k, end_token)
    for piece in stream_text(tokenizer, tokens):
        print(piece, end="", flush=True)
    print()


if __name__ == "__main__":
    main()
