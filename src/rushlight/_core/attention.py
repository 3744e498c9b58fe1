"""The attention primitives: where their results lie, and their NumPy reference kernels.

A primitive has one result, so these give several in one flat array. Query, key and value are
[*batch, position, width] with one batch shape, and a mask is [*batch, query, key].

``attend`` gives the attended values and, for ``attend_backward``, two statistics of each query: its
largest score, and the reciprocal of its sum of weights. One that sees no key has zeros for both.
``attend_backward`` gives the gradients of query, key and value. The last two come in parts that are
still to be added up, so that a few long sequences can keep many threads busy.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Sizes = Sequence[Any]  # Ints, or the compiler's traced integers.


class Options(NamedTuple):
    causal: bool
    heads_inside: bool  # In memory, results have the position before all batch dims but one.
    statistics: bool = True
    parts: int = 1


class Region(NamedTuple):
    """One result, as [part, *batch, position, width]."""

    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any


def regions(
    query: Sizes, value: Sizes, options: Options, backward: bool
) -> tuple[list[Region], Any]:
    """Return where each result lies, and the length of the array that holds them."""
    (*batch, length, width), (keys, value_width) = query, value[-2:]
    sizes = [(1, length, value_width), (1, length, 2)][: 1 + options.statistics]
    if backward:
        sizes = [
            (1, length, width),
            (options.parts, keys, width),
            (options.parts, keys, value_width),
        ]
    order = list(range(len(batch) + 3))
    if options.heads_inside:
        order.insert(2, order.pop(-2))
    found, end = [], 0
    for parts, *matrix in sizes:
        shape = (parts, *batch, *matrix)
        steps = {dim: math.prod(shape[x] for x in order[at + 1 :]) for at, dim in enumerate(order)}
        found.append(Region(shape, tuple(steps[dim] for dim in range(len(shape))), end))
        end = end + math.prod(shape)
    return found, end


def part(flat: np.ndarray, region: Region) -> np.ndarray:
    """Return a view of a result's first part."""
    steps = [step * flat.itemsize for step in region.strides]
    return np.ndarray(region.shape, flat.dtype, flat, region.offset * flat.itemsize, steps)[0]


def _flat(results: Sequence[np.ndarray], places: list[Region], length: int) -> np.ndarray:
    flat = np.zeros(length, results[0].dtype)
    for result, region in zip(results, places):
        part(flat, region)[...] = result
    return flat


def _scores(query: Any, key: Any, mask: Any, scale: Any, causal: bool) -> np.ndarray:
    scores = query @ key.mT * scale
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    if mask is None:
        return scores
    return np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask


def attend(options: Options, scale: Any, query: Any, key: Any, value: Any, mask: Any) -> np.ndarray:
    scores = _scores(query, key, mask, scale, options.causal)
    top = scores.max(-1, keepdims=True)
    hidden = top == -np.inf
    top = np.where(hidden, 0, top)
    weights = np.exp(scores - top)
    share = np.where(hidden, 0, 1 / weights.sum(-1, keepdims=True))
    results = (weights * share) @ value, np.concatenate([top, share], -1)
    return _flat(results, *regions(query.shape, value.shape, options, backward=False))


def attend_backward(options: Options, scale: Any, *operands: Any) -> np.ndarray:
    query, key, value, attended, statistics, grad, mask = operands
    scores = _scores(query, key, mask, scale, options.causal)
    weights = np.exp(scores - statistics[..., :1]) * statistics[..., 1:]
    by_score = weights * (grad @ value.mT - (grad * attended).sum(-1, keepdims=True)) * scale
    results = by_score @ key, by_score.mT @ query, weights.mT @ grad
    return _flat(results, *regions(query.shape, value.shape, options, backward=True))
