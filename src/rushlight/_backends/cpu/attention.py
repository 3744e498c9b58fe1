"""The words of an attention step, and how its work is cut into pieces."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._backends.cpu.scheduler import Launch
from rushlight._backends.loop_specs import Locate
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import ceil_div, product, same
from rushlight._core import dtypes

QUERY_BLOCK, KEY_BLOCK = 128, 96  # Whole tiles, on every processor.


class AttentionSpec(NamedTuple):
    dtype: dtypes.dtype
    backward: bool
    results: int
    mask: dtypes.dtype | None
    mask_is_by_key: bool  # Whether all queries share it, as they do a mask of padding.


class Words(NamedTuple):
    """The first words.

    Then come slot, offset and row stride for each matrix: query, key and value; for gradients, the
    result, its statistics and its gradient; any mask; and the results. Then for each batch dim,
    innermost first, its size and each matrix's stride. The innermost counts the pieces of one
    sequence: blocks of queries forwards, and parts backwards. Strides are in bytes.
    """

    scale_slot: Any
    scale_offset: Any
    causal: Any
    queries: Any
    keys: Any
    width: Any
    value_width: Any
    mask_key_stride: Any
    pieces: Any  # Of one sequence.
    batch_rank: Any


def plan(node: Node, locate: Locate) -> Launch:
    how, (scale, *views) = node.detail, node.operands
    (*batch, queries, width), (keys, value_width) = views[0].shape, views[2].shape[-2:]
    mask = views[-1] if how.has_mask else None
    by_key = mask is not None and same(mask.access.strides[-2], 0)
    mask_dtype = None if mask is None else mask.dtype
    spec = AttentionSpec(node.dtype, how.backward, len(how.results), mask_dtype, by_key)
    pieces = how.parts if how.backward else ceil_div(queries, QUERY_BLOCK)
    key_stride = 0 if mask is None else mask.access.strides[-1] * mask.dtype.itemsize
    sizes = (queries, keys, width, value_width, key_stride, pieces, len(batch) + 1)
    words = list(Words(*locate(scale.node), int(how.causal), *sizes))
    matrices = [(x.node, x.dtype, (0, *x.access.strides), x.access.offset) for x in views]
    for at, (strides, offset) in enumerate(how.results):
        has_parts = how.backward and at > 0
        matrices.append((node, node.dtype, (strides[0] * int(has_parts), *strides[1:]), offset))
    for source, dtype, strides, offset in matrices:
        slot, start = locate(source)
        words += [slot, start + offset * dtype.itemsize, strides[-2] * dtype.itemsize]
    # A thread's neighbouring pieces then belong to one sequence, and its share is even.
    for dim in (0, *range(len(batch), 0, -1)):
        words.append((pieces, *batch)[dim])
        words += [strides[dim] * dtype.itemsize for _, dtype, strides, _ in matrices]
    return Launch(spec, product(batch) * pieces, words)
