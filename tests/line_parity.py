"""Evaluate one line on rushlight and on PyTorch, and compare values and derivatives.

A line makes its operands with ``x(*sizes)``, which are seeded and need gradients.
"""

import warnings

import numpy as np
import torch
from oracle import assert_values, both_refuse

import rushlight as rl


def evaluate(library, line, dtype="float64", device="cpu"):
    """Return the results of a line, and the operands that it made."""
    leaves, rng = [], np.random.default_rng(0)

    def x(*shape):
        data = rng.standard_normal(shape)
        if "complex" in dtype:
            data = data + 1j * rng.standard_normal(shape)
        leaves.append(library.tensor(np.array(data, dtype), device=device, requires_grad=True))
        return leaves[-1]

    def definite(*shape):
        root = x(*shape, shape[-1])
        return root @ root.mH + library.eye(shape[-1], device=device)

    names = {"lib": library, "x": x, "definite": definite, "inf": np.inf, "nan": np.nan}
    names |= {"linalg": library.linalg, "fft": library.fft, "F": library.nn.functional}
    with warnings.catch_warnings(action="ignore"):
        results = eval(line, names)
    return list(results) if isinstance(results, tuple) else [results], leaves


def _with_derivatives(library, line, dtype, order):
    outputs, leaves = evaluate(library, line, dtype)
    found = list(outputs)
    for _ in range(order):
        loss = 0
        for each in (each for each in outputs if each.requires_grad):
            parts = library.stack([each.real, each.imag]) if each.is_complex() else each
            weights = np.cos(np.arange(parts.numel())).reshape(tuple(parts.shape))
            loss = loss + (parts * library.tensor(weights)).square().sum()
        outputs = library.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        found += outputs
    return found


def agrees(line, dtype="float64", order=0, tolerance=1e-8):
    ours, theirs = (_with_derivatives(library, line, dtype, order) for library in (rl, torch))
    for mine, reference in zip(ours, theirs, strict=True):
        assert str(mine.dtype) == str(reference.dtype)
        assert_values(mine, reference, tolerance)


def refuses(line, dtype="float64"):
    both_refuse(lambda library: evaluate(library, line, dtype))


def works_on_meta(line):
    real, hollow = (evaluate(rl, line, device=device)[0] for device in ("cpu", "meta"))
    assert [(x.shape, x.dtype, "meta") for x in real] == [
        (x.shape, x.dtype, x.device.type) for x in hollow
    ]
