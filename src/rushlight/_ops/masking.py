"""Dropout and coin flips. These fuse, as ``hashing`` describes."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes, formats, prims, shapes
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import elementwise, factories
from rushlight._ops.elementwise import no_slope
from rushlight._ops.hashing import BITS, KEY_CASTS, hashes, new_key
from rushlight._ops.table import FUNCTION, FUNCTIONAL, METHOD, op
from rushlight._tensor import writes
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _highest_hash(chance: float) -> int:
    """Return the bound at or below which that share of hashes lies."""
    return round(chance * 2**BITS) - 1


def _dropout_rule(input: Layout, *numbers: Operand) -> Signature:
    casts = [input.dtype, dtypes.widened(input.dtype.to_real()), dtypes.int32, *KEY_CASTS]
    return Signature(input.shape, input.dtype, casts)


@formula(_dropout_rule, takes_shape=True)
def _dropout(
    input: Array, scale: Array, bound: Array, first: Array, second: Array, *, shape: Shape
) -> Array:
    # A product rather than a choice, so that a dropped NaN still shows.
    return input * prims.where(hashes(first, second, shape) <= bound, scale, 0)


def _same_mask(grad: Tensor, p: float, key: tuple[int, ...]) -> Tensor:
    return _native_dropout(grad, p, key)


@op(grads={"input": _same_mask})
def _native_dropout(input: Tensor, p: float, key: tuple[int, ...]) -> Tensor:
    return _dropout(input, 1 / (1 - p) if p < 1 else 0.0, _highest_hash(1 - p), *key)


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION, elementwise=True)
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
        result = _native_dropout(input, float(p), new_key(input._layout.device))
    else:  # The result lies in memory as the input does.
        order = formats.dim_order(formats.preserve_format, layout)
        result = _native_dropout(input.permute(order), float(p), new_key(input._layout.device))
        result = result.permute(shapes.inverse(order))
    if inplace:
        writes.assign(input, result, is_result=True)
    return input if inplace else result


def _chance_rule(chance: Layout, *key: Operand, dtype: dtypes.dtype | None = None) -> Signature:
    casts = [chance.dtype, *KEY_CASTS[: len(key)]]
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
    bits = BITS if dtype is dtypes.float64 else 24  # No more than convert exactly.
    drawn = prims.cast(hashes(first, second, shape) & (2**bits - 1), dtype)
    return drawn < chance * float(2**bits)


@formula(factories.factory_rule, takes_shape=True)
def _coin_flips(bound: Array, first: Array, second: Array, *, shape: Shape) -> Array:
    return hashes(first, second, shape) <= bound


def _flips_like(input: Tensor, p: Tensor | float, generator: Any) -> Tensor:
    dtype, shape = input._layout.dtype, input._layout.shape
    elementwise.check_kind("bernoulli", dtype, elementwise.ORDERED.accepts)
    if isinstance(p, Tensor):
        elementwise.check_kind("bernoulli", p.dtype, (dtypes.FLOAT,))
        chance = _chance_check.check(p.detach()).expand(shape)
        return _bernoulli(chance, *new_key(input._layout.device, generator), dtype=dtype)
    if not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli: {p} is not a probability")
    numbers = _highest_hash(float(p)), *new_key(input._layout.device, generator)
    return _coin_flips(*numbers, shape=shape, dtype=dtype, device=input.device, via=dtypes.int32)


@op(grads={"input": no_slope}, names=rules.keep)
def bernoulli(input: Tensor, p: float | None = None, *, generator: Any = None) -> Tensor:
    """Return ones with the probabilities in ``input``, or with probability ``p``, else zeros."""
    return _flips_like(input, input if p is None else p, generator)


@op(forms=METHOD, names=rules.keep)
def bernoulli_(input: Tensor, p: Tensor | float = 0.5, *, generator: Any = None) -> Tensor:
    """Set each element to one with probability ``p``, and else to zero."""
    writes.assign(input, _flips_like(input, p, generator))
    return input
