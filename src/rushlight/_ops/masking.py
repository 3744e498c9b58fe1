"""Dropout and coin flips. These fuse: each element's bits are a hash of a key and its position.

A call takes only its key from the generator, so a mask is made again rather than stored.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, formats, prims, shapes
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import elementwise, factories, generators
from rushlight._ops.table import FUNCTION, FUNCTIONAL, METHOD, op
from rushlight._tensor import writes
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

_BITS = 31  # So that a hash is never negative as an int32.
_KEY_CASTS = [dtypes.int32] * 2


def _new_key(like: Tensor, generator: Any = None) -> tuple[int, ...]:
    source = generators.chosen(generator)
    if like._layout.device is devices.META:
        return 0, 0
    return tuple(source._words(2).view(np.int32).tolist())


def _folded(x: Array, shift: int) -> Array:
    """Mix high bits into low ones. The mask undoes the sign that an arithmetic shift spreads."""
    return x ^ (prims.shift_right(x, shift) & (2 ** (32 - shift) - 1))


def _hashes(first: Array, second: Array, shape: Shape) -> Array:
    """Return ``_BITS`` random bits for each position. They repeat after 2**32 positions.

    The shifts and multipliers are those of Wellons's public-domain "triple32". The second half
    of the key enters between rounds, so that no stream is a shifted copy of another.
    """
    x = prims.cast(prims.iota(first, shape, None), dtypes.int32) + first
    x = _folded(x, 17) * (0xED5AD4BB - 2**32)
    x = _folded(x + second, 11) * (0xAC4C1B51 - 2**32)
    x = _folded(x, 15) * 0x31848BAB
    return _folded(x, 14) & (2**_BITS - 1)


def _highest_hash(chance: float) -> int:
    """Return the bound at or below which that share of hashes lies."""
    return round(chance * 2**_BITS) - 1


def _dropout_rule(input: Layout, *numbers: Operand) -> Signature:
    casts = [input.dtype, dtypes.widened(input.dtype.to_real()), dtypes.int32, *_KEY_CASTS]
    return Signature(input.shape, input.dtype, casts)


@formula(_dropout_rule, takes_shape=True)
def _dropout(
    input: Array, scale: Array, bound: Array, first: Array, second: Array, *, shape: Shape
) -> Array:
    # A product rather than a choice, so that a dropped NaN still shows.
    return input * prims.where(_hashes(first, second, shape) <= bound, scale, 0)


def _same_mask(grad: Tensor, p: float, key: tuple[int, ...]) -> Tensor:
    return _native_dropout(grad, p, key)


@op(grads={"input": _same_mask})
def _native_dropout(input: Tensor, p: float, key: tuple[int, ...]) -> Tensor:
    return _dropout(input, 1 / (1 - p) if p < 1 else 0.0, _highest_hash(1 - p), *key)


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION, names=rules.keep)
def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    train: bool | None = None,
) -> Tensor:
    """While training, zero each element with probability ``p`` and scale up the others."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, got {p}")
    layout = input._layout
    if not (p and (training if train is None else train) and layout.numel):
        return input
    elementwise.check_kind("dropout", layout.dtype, (dtypes.FLOAT, dtypes.COMPLEX))
    if layout.contiguous:
        result = _native_dropout(input, float(p), _new_key(input))
    else:  # The result lies in memory as the input does.
        order = formats.dim_order(formats.preserve_format, layout)
        result = _native_dropout(input.permute(order), float(p), _new_key(input))
        result = result.permute(shapes.inverse(order))
    if inplace:
        writes.assign(input, result, is_result=True)
    return input if inplace else result


def _chance_rule(chance: Layout, *key: Operand, dtype: dtypes.dtype | None = None) -> Signature:
    casts = [chance.dtype, *_KEY_CASTS[: len(key)]]
    return Signature(chance.shape, dtype or chance.dtype, casts, options={})


@formula(_chance_rule)
def _chance_check(chance: Array) -> Array:
    return prims.require(
        chance,
        (chance >= 0) & (chance <= 1),
        lambda bad: RuntimeError(f"bernoulli: {bad} is not a probability"),
    )


@formula(_chance_rule, takes_shape=True)
def _bernoulli(chance: Array, first: Array, second: Array, *, shape: Shape) -> Array:
    dtype = prims.dtype_of(chance)
    bits = _BITS if dtype is dtypes.float64 else 24  # No more than convert exactly.
    hashes = prims.cast(_hashes(first, second, shape) & (2**bits - 1), dtype)
    return hashes < chance * float(2**bits)


@formula(factories.factory_rule, takes_shape=True)
def _coin_flips(bound: Array, first: Array, second: Array, *, shape: Shape) -> Array:
    return _hashes(first, second, shape) <= bound


def _flips_like(input: Tensor, p: Tensor | float, generator: Any) -> Tensor:
    dtype, shape = input._layout.dtype, input._layout.shape
    elementwise.check_kind("bernoulli", dtype, elementwise.ORDERED.accepts)
    if isinstance(p, Tensor):
        elementwise.check_kind("bernoulli", p.dtype, (dtypes.FLOAT,))
        chance = _chance_check.check(p.detach()).expand(shape)
        return _bernoulli(chance, *_new_key(input, generator), dtype=dtype)
    if not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli: {p} is not a probability")
    numbers = _highest_hash(float(p)), *_new_key(input, generator)
    return _coin_flips(*numbers, shape=shape, dtype=dtype, device=input.device, via=dtypes.int32)


@op(grads={"input": lambda grad: grad.new_zeros(grad.shape)}, names=rules.keep)
def bernoulli(input: Tensor, p: float | None = None, *, generator: Any = None) -> Tensor:
    """Return ones with the probabilities in ``input``, or with probability ``p``, else zeros."""
    return _flips_like(input, input if p is None else p, generator)


@op(forms=METHOD, names=rules.keep)
def bernoulli_(input: Tensor, p: Tensor | float = 0.5, *, generator: Any = None) -> Tensor:
    """Set each element to one with probability ``p``, and else to zero."""
    writes.assign(input, _flips_like(input, p, generator))
    return input
