"""Random numbers that fuse: each element's bits are a hash of a key and its position.

A call takes only its key from the generator, so its numbers are made again rather than stored.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._ops import generators
from rushlight._tensor.formulas import Signature, formula

BITS = 31  # So that a hash is never negative as an int32.
KEY_CASTS = [dtypes.int32] * 2
_FLOAT_BITS = 24  # No more than convert exactly.


def new_key(device: devices.device, generator: Any = None) -> tuple[int, ...]:
    source = generators.chosen(generator, device)
    if device is devices.META:
        return 0, 0
    return tuple(source._words(2).view(np.int32).tolist())


def _folded(x: Array, shift: int) -> Array:
    """Mix high bits into low ones. The mask undoes the sign that an arithmetic shift spreads."""
    return x ^ (prims.shift_right(x, shift) & (2 ** (32 - shift) - 1))


def hashes(first: Array, second: Array, shape: Shape) -> Array:
    """Return ``BITS`` random bits for each position. They repeat after 2**32 positions.

    The shifts and multipliers are those of Wellons's public-domain "triple32". The second half
    of the key enters between rounds, so that no stream is a shifted copy of another.
    """
    x = prims.cast(prims.iota(first, shape, None), dtypes.int32) + first
    x = _folded(x, 17) * (0xED5AD4BB - 2**32)
    x = _folded(x + second, 11) * (0xAC4C1B51 - 2**32)
    x = _folded(x, 15) * 0x31848BAB
    return _folded(x, 14) & (2**BITS - 1)


def _fractions(first: Array, second: Array, shape: Shape) -> Array:
    bits = hashes(first, second, shape) & (2**_FLOAT_BITS - 1)
    return prims.cast(bits, dtypes.float32) * 2.0**-_FLOAT_BITS


def _rule(
    *numbers: Operand, shape: Shape, dtype: dtypes.dtype, device: devices.device
) -> Signature:
    casts = [dtypes.float32] * 2 + [dtypes.int32] * (len(numbers) - 2)
    return Signature(shape, dtype, casts, options={"dtype": dtype}, device=device)


@formula(_rule, takes_shape=True)
def uniform(low: Array, high: Array, *key: Array, shape: Shape, dtype: dtypes.dtype) -> Array:
    """Takes one key."""

    def rounded(x: Array) -> Array:
        return prims.cast(prims.cast(x, dtype), dtypes.float32)

    samples = rounded(_fractions(key[0], key[1], shape) * (high - low) + low)
    return prims.where(samples < rounded(high), samples, low)


@formula(_rule, takes_shape=True)
def normal(mean: Array, std: Array, *keys: Array, shape: Shape, dtype: dtypes.dtype) -> Array:
    """Takes two keys, for the radius and the angle of Box and Muller's transform."""
    chance = (prims.cast(hashes(keys[0], keys[1], shape), dtypes.float32) + 1) * 2.0**-BITS
    angle = _fractions(keys[2], keys[3], shape) * (2 * math.pi)
    return prims.sqrt(prims.log(chance) * -2) * prims.cos(angle) * std + mean
