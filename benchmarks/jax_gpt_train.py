"""gpt_train in JAX, with the whole step under jit."""

import math
from functools import partial

import harness
import jax
import jax.numpy as jnp
import numpy as np
from gpt_train import BATCH, CONTEXT, GPT, HEADS, LAYERS, VOCAB
from jax_training import adam, cross_entropy, initial_state, linear


def norm(weights, name, x):
    standard = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def block(weights, name, x):
    qkv = linear(weights, f"{name}.qkv", norm(weights, f"{name}.attention_norm", x))
    q, k, v = (part.reshape(BATCH, CONTEXT, HEADS, -1) for part in jnp.split(qkv, 3, axis=-1))
    mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    x = x + linear(weights, f"{name}.out", mixed.reshape(x.shape))
    hidden = linear(weights, f"{name}.mlp.0", norm(weights, f"{name}.mlp_norm", x))
    return x + linear(weights, f"{name}.mlp.2", jax.nn.gelu(hidden, approximate=False))


def loss_of(weights, window):
    x = weights["tokens.weight"][window[:, :-1]] + weights["positions.weight"]
    for index in range(LAYERS):
        x = block(weights, f"blocks.{index}", x)
    return cross_entropy(norm(weights, "norm", x) @ weights["tokens.weight"].T, window[:, 1:])


def clip(grads, limit):
    length = jnp.sqrt(sum(jnp.sum(grad * grad) for grad in grads.values()))
    scale = jnp.minimum(1.0, limit / (length + 1e-6))
    return {name: scale * grad for name, grad in grads.items()}


@partial(jax.jit, donate_argnums=0)
def train(state, count, rate, window):
    loss, grads = jax.value_and_grad(loss_of)(state[0], window)
    return adam(state, clip(grads, 0.5), count, rate, betas=(0.9, 0.95), decay=0.1), loss


def setup(device):
    text = np.cumsum(harness.rng("gpt data").choice([1, 7, 31], size=200_000)) % VOCAB
    state = initial_state(harness.init_parameters(GPT(), gain=0.4))

    def step(i):
        nonlocal state
        starts = harness.rng("gpt batch", i).integers(len(text) - CONTEXT, size=(BATCH, 1))
        rate = 1e-4 + (1e-3 - 1e-4) * (1 + math.cos(math.pi * i / 50)) / 2
        state, loss = train(state, i + 1.0, rate, text[starts + np.arange(CONTEXT + 1)])
        return [loss.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=15, warmup=3, rtol=2e-4, library="jax")
