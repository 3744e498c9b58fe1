"""What the JAX ports share: the PyTorch model's weights, a linear layer, the loss and Adam."""

import jax
import jax.numpy as jnp


def initial_state(model):
    """Return a PyTorch model's parameters by name, and Adam's two moments."""
    weights = {name: jnp.array(p.detach().numpy()) for name, p in model.named_parameters()}
    return weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights)


def linear(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1).mean()


def adam(state, grads, count, rate, betas=(0.9, 0.999), decay=0.0):
    """Return the state after update number ``count``. Only matrices decay."""

    def update(weight, mean, square):
        spread = jnp.sqrt(square / (1 - betas[1] ** count)) + 1e-8
        kept = 1 - rate * decay if weight.ndim > 1 else 1
        return kept * weight - rate / (1 - betas[0] ** count) * mean / spread

    weights, means, squares = state
    means = jax.tree.map(lambda m, g: betas[0] * m + (1 - betas[0]) * g, means, grads)
    squares = jax.tree.map(lambda s, g: betas[1] * s + (1 - betas[1]) * g * g, squares, grads)
    return jax.tree.map(update, weights, means, squares), means, squares
