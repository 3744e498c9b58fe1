"""The primitives that a GPU's library carries out, and their NumPy reference kernels.

Attention takes half types as they are, as [batch, head, position, width]. Its flat result holds the
attended values and then, in float32, the logarithm of each query's sum of weights.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import attention, dtypes
from rushlight._core.attention import Options, Region, Sizes

FORWARD, BY_INPUT, BY_WEIGHT = "forward", "by input", "by weight"


class Convolution(NamedTuple):
    """The operands are the image and the filters; in a backward pass, a gradient replaces one."""

    kind: str
    dtype: dtypes.dtype
    stride: tuple[int, ...]
    padding: tuple[int, ...]  # On both sides.
    dilation: tuple[int, ...]
    tf32: bool
    deterministic: bool


class Attention(NamedTuple):
    """The operands are query, key and value; and going backward, result, gradient and sums."""

    scale: float
    causal: bool
    heads_inside: bool
    backward: bool = False

    @property
    def options(self) -> Options:
        return Options(self.causal, self.heads_inside, statistics=False)


def regions(how: Attention, query: Sizes, value: Sizes) -> tuple[list[Region], Any]:
    """Return where each result lies, in its own elements, and the length of the flat array."""
    found, end = attention.regions(query, value, how.options, how.backward)
    found = [Region(shape[1:], strides[1:], offset) for shape, strides, offset in found]
    if how.backward:
        return found, end
    batch, heads, length, _ = query
    sums = Region((batch, heads, length, 1), (heads * length, length, 1, 1), end // 2)
    return [*found, sums], end + 2 * math.prod(query[:3])


def attend(how: Attention, *operands: np.ndarray) -> np.ndarray:
    half, scale = operands[0].dtype, np.float32(how.scale)
    query, key, value, *saved = (each.astype(np.float32) for each in operands)
    if how.backward:
        attended, grad, log_sums = saved
        statistics = np.concatenate([log_sums, np.ones_like(log_sums)], -1)
        given = query, key, value, attended, statistics, grad, None
        return attention.attend_backward(how.options, scale, *given).astype(half)
    options = how.options._replace(statistics=True)
    flat = attention.attend(options, scale, query, key, value, None)
    region = attention.regions(query.shape, value.shape, options, backward=False)[0][1]
    top, share = np.moveaxis(attention.part(flat, region), -1, 0)
    log_sums = (top - np.log(share)).ravel()
    return np.concatenate([flat[: region.offset].astype(half), log_sums.view(half)])
