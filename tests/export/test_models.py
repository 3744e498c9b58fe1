"""Exported models, built and run under the sanitizers, against PyTorch."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from cpp_builds import evaluate
from nn_parity import labels, normal

import rushlight as rl
from rushlight.export import Dim, to_cpp

BATCH, LENGTH = Dim("batch"), Dim("length")
BOTH = {0: BATCH, 1: LENGTH}
SIZES = [(3, 20), (1, 1), (1, 7), (2, 1), (2, 2), (16, 16), (5, 33), (40, 130)]
POSITIONS = 130


def text_encoder(lib):
    class Encoder(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.places = lib.nn.Embedding(50, 16), lib.nn.Embedding(POSITIONS, 16)
            self.register_buffer("positions", lib.arange(POSITIONS)[None])
            self.layer = lib.nn.TransformerEncoderLayer(16, 2, 32, 0.1, "gelu", batch_first=True)

        def forward(self, ids, mask):
            x = self.words(ids) + self.places(self.positions[:, : ids.shape[1]])
            x = self.layer(x, src_key_padding_mask=~mask) * mask[..., None]
            return {"pooled": lib.nn.functional.normalize(x.sum(1) / mask.sum(1, True)), "all": x}

    return Encoder()


def images(lib):
    nn = lib.nn
    stem = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*stem, nn.GroupNorm(2, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def sizes_in_use(lib):
    def function(x):
        batch, length, _ = x.shape
        heads = x.view(batch, length, 2, -1).transpose(1, 2)
        scale = heads.size(-1) ** -0.5  # The -1 above is no dynamic size.
        mixed = lib.nn.functional.scaled_dot_product_attention(
            *[heads] * 3, None, 0, True, scale=scale
        )
        written = x.clone()
        written[:, length // 2] = lib.tensor([2.0, 3.0]).repeat(8)
        return [
            mixed,
            written,
            x.sum(1) / length + x.std(2).mean(),
            x[lib.arange(batch), x[..., 0].argmax(1)],
            lib.cat([x[:, -1:], x[:, ::2].flip(1)], 1).cumsum(1),
            lib.ones(length, length).tril() @ x + lib.linspace(0, 1, length)[:, None],
            x + 1 if length > 8 else x[:, :3] - 1,
            x,
        ]

    return function


def sentences(batch, length):
    return [labels(50, batch, length), np.arange(length) <= np.arange(batch)[:, None] * 3]


# For each model: how it is made, its dynamic dims, and the inputs to try. The first is the example.
MODELS = {
    "encoder": (text_encoder, {"ids": BOTH, "mask": BOTH}, [sentences(*x) for x in SIZES]),
    "images": (
        images,
        [{2: Dim("height", min=4, max=40), -1: Dim("width", min=4, max=40)}],
        [[normal(2, 3, *x)] for x in [(16, 16), (4, 4), (5, 40), (33, 7)]],
    ),
    "recurrent": (
        lambda lib: lib.nn.LSTM(4, 6, batch_first=True),
        [["batch", None, None]],
        [[normal(x, 5, 4)] for x in (2, 1, 50)],
    ),
    "sized": (sizes_in_use, [BOTH], [[normal(*x, 16)] for x in SIZES]),
    "fixed": (lambda lib: lib.nn.Linear(3, 2), None, [[normal(4, 3)]]),
}


def made(name, lib):
    lib.manual_seed(0)
    model = MODELS[name][0](lib)
    return model.eval() if isinstance(model, lib.nn.Module) else model


def flattened(result):
    if isinstance(result, (dict, tuple, list)):
        items = result.values() if isinstance(result, dict) else result
        return [leaf for each in items for leaf in flattened(each)]
    return [result]


def forward(name, weights, arrays):
    inputs = ", ".join(f"in[{at}]" for at in range(len(arrays)))
    call = f"{name}::Model({json.dumps(str(weights))}).forward({inputs})"
    return call, [x if rl.is_tensor(x) else rl.tensor(x) for x in arrays]


def damaged_weights(folder):
    whole = (folder / "fixed.safetensors").read_bytes()
    arrays = safetensors.numpy.load(whole)

    def with_header(text):
        return struct.pack("<q", len(text)) + text.encode() + bytes(64)

    files = {
        "is truncated: '(weight|bias)' lies": whole[:-1],
        "is truncated, or": whole[:20],
        "is no safetensors file": b"",
        "'bias' is missing": safetensors.numpy.save({"weight": arrays["weight"]}),
        "'é😀' is not one of them": safetensors.numpy.save(arrays | {"é😀": np.ones(1)}),
        r"'bias' is Double\[2\], not Float\[2\]": safetensors.numpy.save(
            arrays | {"bias": np.ones(2)}
        ),
        r"Float\[3\], not Float\[2\]": safetensors.numpy.save(arrays | {"bias": np.ones(3, "f")}),
        "header is damaged": with_header('{"bias": {"dtype": "F32", "shape": [2'),
        "'é😀' does not fit": with_header(json.dumps({"é😀": {"dtype": "F32", "shape": [9]}})),
        "overflow": with_header(json.dumps({"a": {"dtype": "F32", "shape": [10**17] * 2}})),
    }
    for at, (message, contents) in enumerate(files.items()):
        (path := folder / f"damaged{at}").write_bytes(contents)
        yield message, forward("fixed", path, [normal(4, 3)])
    yield (
        "cannot load '.*absent': No such file",
        forward("fixed", folder / "absent", [normal(4, 3)]),
    )


def bad_inputs(folder):
    ids, mask = sentences(2, 5)
    for message, name, arrays in [
        ("input 0 must be Long, not Int", "encoder", [ids.astype("i4"), mask]),
        (r"input 1 must have sizes \[batch, length\], not \[5\]", "encoder", [ids, mask[0]]),
        ("input 1: length is 4 here, and 5 in", "encoder", [ids, mask[:, :4]]),
        ("batch must be at least 1, not 0", "encoder", sentences(0, 5)),
        (
            "embedding: an index is out of bounds .*test_models.py, line",
            "encoder",
            [ids + 50, mask],
        ),
        ("raises at batch = 2, length = 131: RuntimeError", "encoder", sentences(2, POSITIONS + 1)),
        ("width must be at most 40, not 41", "images", [normal(2, 3, 9, 41)]),
        (r"must have sizes \[4, 3\], not \[3, 4\]", "fixed", [normal(3, 4)]),
    ]:
        yield message, forward(name, folder / f"{name}.safetensors", arrays)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """All the models link into one program, from two folders."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("main", "sized")}
    cases = {}
    for name, (_, dims, trials) in MODELS.items():
        folder = folders.get(name, folders["main"])
        to_cpp(made(name, rl), [*map(rl.tensor, trials[0])], folder, name=name, dynamic_shapes=dims)
        for at, arrays in enumerate(trials):
            cases[name, at] = forward(name, folder / f"{name}.safetensors", arrays)
    stored, strided = Path(__file__).with_name("linear_1.safetensors"), rl.eye(3, 4).T
    cases["stored"] = forward("fixed", stored, [strided])
    for message, case in (*damaged_weights(folders["main"]), *bad_inputs(folders["main"])):
        cases["error", message] = case
    prelude = "".join(f'#include "{name}.hpp"\n' for name in MODELS)
    return dict(zip(cases, evaluate([*cases.values()], *folders.values(), prelude=prelude)))


@pytest.mark.slow
def test_models_give_pytorchs_answers_or_name_what_is_wrong(outcomes):
    for name, (_, _, trials) in MODELS.items():
        for at, arrays in enumerate(trials):
            expected = flattened(made(name, torch)(*map(torch.tensor, arrays)))
            assert not isinstance(outcomes[name, at], str), outcomes[name, at]
            for ours, theirs in zip(outcomes[name, at], expected, strict=True):
                where = f"{name} on {arrays[0].shape}"
                np.testing.assert_allclose(
                    ours, theirs.detach(), 1e-4, 2e-5, err_msg=where, strict=True
                )
    assert outcomes["stored"][0].tolist() == [[10, 23], [11, 24], [12, 25], [10, 20]]
    errors = {key[1]: found for key, found in outcomes.items() if key[0] == "error"}
    assert not {message: x for message, x in errors.items() if not re.search(message, str(x))}
