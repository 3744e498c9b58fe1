"""examples/gpt2.py, on a tiny random model whose tokens are single bytes."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

WIDTH, CONTEXT, END = 32, 48, 256
PROMPT = "naïve $HOME"
CONFIG = {
    "vocab_size": 257,
    "n_positions": CONTEXT,
    "n_embd": WIDTH,
    "n_head": 4,
    "n_layer": 2,
    "layer_norm_epsilon": 1e-5,
    "eos_token_id": END,
}


def byte_tokenizer():
    """Byte-level vocabularies spell each byte as a visible character."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    vocab = {chr(x): x for x in visible} | {chr(256 + at): x for at, x in enumerate(hidden)}
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": stage,
        "decoder": stage,
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    }


def random_weights():
    layers = {"ln_1": (WIDTH,), "ln_2": (WIDTH,), "attn.c_attn": (WIDTH, 3 * WIDTH)}
    layers |= {"attn.c_proj": (WIDTH, WIDTH)}
    layers |= {"mlp.c_fc": (WIDTH, 4 * WIDTH), "mlp.c_proj": (4 * WIDTH, WIDTH)}
    layers = {f"h.{at}.{name}": shape for at in range(2) for name, shape in layers.items()}
    shapes = {"wte.weight": (257, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    for name, shape in (layers | {"ln_f": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for name, each in weights.items():
        each *= 0.05 if name.endswith("bias") else 0.3 if ".c_" in name else 1
    # Only printable ASCII is likely, so that different tokens print differently.
    weights["wte.weight"][np.r_[:33, 127:257]] *= 0.01
    return weights


def save_model(folder, prefix="", **config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    (folder / "tokenizer.json").write_text(json.dumps(byte_tokenizer()))
    weights = {prefix + name: each for name, each in random_weights().items()}
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "tiny model")


@pytest.fixture
def generate(run, model):
    def text(*options, on=None):
        done = run("gpt2.py", PROMPT, "--model", model, "--tokens", 24, *options, on=on)
        assert done.returncode == 0, done.stderr
        assert done.stdout.startswith(PROMPT)
        return done.stdout.removeprefix(PROMPT).removesuffix("\n")

    return text


def greedy_without_a_cache(definitions, model):
    import torch

    example = definitions("gpt2.py")
    network = example["GPT2"](CONFIG)
    example["read_weights"](model / "model.safetensors", network)
    ids = list(PROMPT.encode())
    while len(ids) < CONTEXT:
        ids.append(network(torch.tensor([ids]))[0].argmax().item())
    return bytes(ids).decode().removeprefix(PROMPT)


@pytest.mark.parametrize("on", ["torch", "auto", "eager", "compiled"])
def test_greedy_text_is_pytorchs(generate, definitions, model, on):
    expected = greedy_without_a_cache(definitions, model)[:24]
    assert len(set(expected)) > 5
    assert generate("--temperature", 0, on=on) == expected


@pytest.mark.slow
def test_greedy_text_on_a_gpu_is_pytorchs(generate, definitions, model, gpu):
    expected = greedy_without_a_cache(definitions, model)[:24]
    assert generate("--temperature", 0, "--device", gpu, on="compiled") == expected


def test_prefixed_weights_load_and_text_ends_with_the_context(generate, definitions, model):
    expected = greedy_without_a_cache(definitions, model)
    save_model(model, prefix="transformer.")
    assert generate("--top-k", 1, "--tokens", 500) == expected


def test_text_ends_at_the_end_token(generate, definitions, model):
    expected = greedy_without_a_cache(definitions, model)
    save_model(model, eos_token_id=ord(expected[9]))
    assert generate("--temperature", 1e-300) == expected.partition(expected[9])[0]


def test_a_seed_repeats_the_draws(generate):
    first, again, other = (generate("--temperature", 3, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_character_split_across_tokens_is_printed_whole(definitions, model):
    example = definitions("gpt2.py")
    tokenizer = example["read_tokenizer"](model / "tokenizer.json")
    pieces = example["stream_text"](tokenizer, "aé日🙂".encode() + b"\xffb\xe6")
    assert [piece for piece in pieces if piece] == ["a", "é", "日", "🙂", "\ufffdb", "\ufffd"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "the prompt is empty"),
        (["x" * CONTEXT], "the prompt is too long"),
        (["x", "--temperature", "-1"], "--temperature must be at least 0"),
        (["x", "--model", "./no/such/folder"], "there is no folder"),
        (["x", "--model", "openai-community/gpt2"], "Check the network"),
    ],
)
def test_bad_arguments_are_explained(refusal, model, arguments, cause):
    assert cause in refusal("gpt2.py", "--model", model, *arguments)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("model.safetensors", None, "model.safetensors is missing"),
        ("model.safetensors", "damaged", "cannot use"),
        ("config.json", "{}", "has no 'n_embd'"),
        ("config.json", json.dumps(CONFIG | {"activation_function": "relu"}), "'relu'"),
        ("config.json", json.dumps(CONFIG | {"n_layer": 3}), "has no 'h.2."),
    ],
    ids=["missing", "damaged", "incomplete", "unsupported", "mismatched"],
)
def test_a_bad_model_is_explained(refusal, model, name, contents, cause):
    (model / name).unlink()
    if contents is not None:
        (model / name).write_text(contents)
    assert cause in refusal("gpt2.py", "x", "--model", model)
