"""Small random transformers models. Usage: FOLDER, and "make" to create them first.

It saves what each gives into FOLDER, under the name of the library that it runs on.
"""

import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers as hf

FOLDER, LIBRARY = Path(sys.argv[1]), torch.Tensor.__module__.partition(".")[0]
RNG = np.random.default_rng(0)
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "initializer_range": 0.3,
}
TOKENS = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
IDS, MASK = torch.tensor(RNG.integers(3, 99, (2, 7))), torch.tensor([[1] * 7, [0, 0] + [1] * 5])
TEXT = {"input_ids": IDS, "attention_mask": MASK}
LABELS = {"labels": IDS[:, 2:].contiguous()}
WHISPER = {
    f"{x}coder_{name}": n
    for x in ("en", "de")
    for name, n in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
}


def floats(*shape):
    return torch.tensor(RNG.normal(size=shape), dtype=torch.float32)


# For each: its class, its configuration, its inputs, and what it needs for a loss.
MODELS = {
    "gpt2": (
        hf.GPT2LMHeadModel,
        hf.GPT2Config(n_embd=32, n_layer=2, n_head=4, initializer_range=0.3, **TOKENS),
        TEXT,
        {"labels": IDS},
    ),
    "llama": (
        hf.LlamaForCausalLM,
        hf.LlamaConfig(num_key_value_heads=2, **SMALL, **TOKENS),
        TEXT,
        {"labels": IDS},
    ),
    "bert": (
        hf.BertForSequenceClassification,
        hf.BertConfig(**SMALL, **TOKENS),
        TEXT,
        {"labels": IDS[:, 0] % 2},
    ),
    "t5": (
        hf.T5ForConditionalGeneration,
        hf.T5Config(
            vocab_size=99,
            d_model=32,
            d_kv=8,
            d_ff=48,
            num_layers=2,
            num_heads=4,
            decoder_start_token_id=0,
        ),
        TEXT,
        LABELS,
    ),
    "vit": (
        hf.ViTForImageClassification,
        hf.ViTConfig(image_size=16, patch_size=4, **SMALL),
        {"pixel_values": floats(2, 3, 16, 16)},
        {"labels": IDS[:, 0] % 2},
    ),
    "whisper": (
        hf.WhisperForConditionalGeneration,
        hf.WhisperConfig(
            d_model=32,
            num_mel_bins=8,
            max_source_positions=15,
            decoder_start_token_id=1,
            begin_suppress_tokens=None,
            init_std=0.3,
            **WHISPER,
            **TOKENS,
        ),
        {"input_features": floats(2, 8, 30)},
        LABELS,
    ),
}


def outcomes(name):
    kind, config, inputs, labels = MODELS[name]
    if "make" in sys.argv:
        torch.manual_seed(0)
        kind(config).save_pretrained(FOLDER / name)
    model = kind.from_pretrained(FOLDER / name)
    yield "logits", model(**inputs, **labels).logits
    if model.can_generate():
        yield "greedy", model.generate(**inputs, max_new_tokens=6)
        yield "beams", model.generate(**inputs, max_new_tokens=4, num_beams=3)
        torch.manual_seed(1)
        yield (
            "sampled",
            model.generate(**inputs, max_new_tokens=4, do_sample=True, top_k=9, top_p=0.9),
        )
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        model(**inputs, **labels).loss.backward()
        optimizer.step()
    model.save_pretrained(FOLDER / LIBRARY / name)
    yield "tuned", kind.from_pretrained(FOLDER / LIBRARY / name)(**inputs, **labels).logits
    assert kind(config).train()(**inputs, **labels).loss.isfinite()


def piped():
    vocabulary = {f"w{at}": at for at in range(99)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "w3"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="w0")
    write = hf.pipeline("text-generation", str(FOLDER / "gpt2"), tokenizer=tokenizer)
    yield "text", write("w5 w6", max_new_tokens=5, do_sample=False)[0]["generated_text"]
    classify = hf.pipeline("text-classification", str(FOLDER / "bert"), tokenizer=tokenizer)
    yield "score", classify("w7 w8 w9")[0]["score"]


found = {f"{name} {what}": x.detach().numpy() for name in MODELS for what, x in outcomes(name)}
np.savez(FOLDER / f"{LIBRARY}.npz", **found, **dict(piped()))
