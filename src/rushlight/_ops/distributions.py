"""Turn a generator's words into flat arrays of samples.

Each function takes words from the stream in the number and order that PyTorch does, which is what
makes one seed give the same numbers on both.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._core import dtypes, prims
from rushlight._ops.generators import Generator

_CHUNK = 2**15  # Temporaries of this many elements stay in the cache.
_BLOCK = 16
_WIDE_RANGE = 2**28  # From here on, the remainder of one word would be too uneven.


def _in_chunks(
    count: int, dtype: dtypes.dtype, draw: Callable[[int], np.ndarray], spare: int = 0
) -> np.ndarray:
    """Return ``count`` samples, followed by room for ``spare`` more."""
    samples = np.empty(count + spare, dtype._numpy)
    with np.errstate(all="ignore"):
        for start in range(0, count, _CHUNK):
            size = min(_CHUNK, count - start)
            samples[start : start + size] = prims.cast(draw(size), dtype)
    return samples


def uniform(
    source: Generator, count: int, dtype: dtypes.dtype, low: float, high: float
) -> np.ndarray:
    wide = dtypes.widened(dtype)
    start, end = wide._numpy.type(low), wide._numpy.type(high)

    def draw(size: int) -> np.ndarray:
        samples = source._uniform(size, dtype is dtypes.float64)
        if (low, high) != (0, 1):
            # In double precision, so that float32 is rounded once, as by a fused multiply-add.
            samples = prims.cast(samples.astype(np.float64) * (end - start) + start, wide)
        samples = prims.cast(samples, dtype)
        samples[samples == prims.cast(end, dtype)] = start  # Rounding must not reach the open end.
        return samples

    return _in_chunks(count, dtype, draw)


def normal(
    source: Generator, count: int, dtype: dtypes.dtype, mean: float, std: float, contiguous: bool
) -> np.ndarray:
    """Sample by the Box-Muller transform: in blocks where PyTorch does, and else in pairs."""
    if count < _BLOCK or not contiguous:
        return _in_chunks(count, dtype, lambda size: _normal_pairs(source, size) * std + mean)
    double = dtype is dtypes.float64

    def draw(size: int) -> np.ndarray:
        return _normal_blocks(source._uniform(size, double), mean, std)

    rest = count % _BLOCK
    samples = _in_chunks(count - rest, dtype, draw, rest)
    if rest:  # One more block, which overlaps the last whole one.
        if dtypes.widened(dtype) is dtype:
            source._uniform(rest, double)
        samples[-_BLOCK:] = _in_chunks(_BLOCK, dtype, draw)
    return samples


def _normal_blocks(uniforms: np.ndarray, mean: float, std: float) -> np.ndarray:
    """The first half of each block gives radii, and the second half angles."""
    blocks = uniforms.reshape(-1, 2, _BLOCK // 2)
    radius = np.sqrt(-2 * np.log(1 - blocks[:, 0]))
    angle = blocks[:, 1] * math.tau
    blocks[:, 0] = radius * np.cos(angle)
    blocks[:, 1] = radius * np.sin(angle)
    uniforms *= std
    uniforms += mean
    return uniforms


def _normal_pairs(source: Generator, count: int) -> np.ndarray:
    """Half of a pair that is left over stays with the generator for the next draw."""
    kept = [] if source._spare_normal is None else [source._spare_normal]
    pairs = source._uniform((count - len(kept) + 1) // 2 * 2, double=True).reshape(-1, 2)
    angle, radius = pairs[:, 0] * math.tau, np.sqrt(-2 * np.log1p(-pairs[:, 1]))
    pairs[:, 0], pairs[:, 1] = radius * np.cos(angle), radius * np.sin(angle)
    samples = np.concatenate([kept, pairs.ravel()])
    source._spare_normal = float(samples[-1]) if len(samples) > count else None
    return samples[:count]


def exponential(source: Generator, count: int, dtype: dtypes.dtype, rate: float) -> np.ndarray:
    return _in_chunks(
        count, dtype, lambda size: np.log1p(-source._uniform(size, True)) * (-1 / rate)
    )


def cauchy(
    source: Generator, count: int, dtype: dtypes.dtype, median: float, scale: float
) -> np.ndarray:
    def draw(size: int) -> np.ndarray:
        return median + scale * np.tan(math.pi * (source._uniform(size, True) - 0.5))

    return _in_chunks(count, dtype, draw)


def log_normal(
    source: Generator, count: int, dtype: dtypes.dtype, mean: float, std: float
) -> np.ndarray:
    return _in_chunks(count, dtype, lambda size: np.exp(_normal_pairs(source, size) * std + mean))


def geometric(source: Generator, count: int, dtype: dtypes.dtype, chance: float) -> np.ndarray:
    def draw(size: int) -> np.ndarray:
        return np.ceil(np.log(source._uniform(size, True)) / math.log1p(-chance))

    return _in_chunks(count, dtype, draw)


def integers(
    source: Generator,
    count: int,
    dtype: dtypes.dtype,
    low: int,
    high: int,
    long_words: bool | None = None,
) -> np.ndarray:
    span = high - low
    if long_words is None:
        long_words = span >= _WIDE_RANGE

    def draw(size: int) -> np.ndarray:
        words = source._long_words(size) if long_words else source._words(size).astype(np.uint64)
        if span == 2**64:
            return words.view(np.int64)
        return (words % span).view(np.int64) + low

    return _in_chunks(count, dtype, draw)


def permutation(source: Generator, count: int, dtype: dtypes.dtype) -> np.ndarray:
    """Shuffle by swapping each element with itself or a later one."""
    order = np.arange(count)
    items = order.data  # A memoryview, which Python indexes faster than an array.
    draw = source._long_words if count >= _WIDE_RANGE else source._words
    for start in range(0, count - 1, _CHUNK):
        places = np.arange(start, min(start + _CHUNK, count - 1), dtype=np.uint64)
        partners = places + draw(len(places)) % (count - places)
        for here, there in enumerate(partners.tolist(), start):
            items[here], items[there] = items[there], items[here]
    return prims.cast(order, dtype)
