"""Scaled dot-product attention: in tiles or by cuDNN if it can be, else from its scores."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import attention, dtypes, prims, shapes, vendor
from rushlight._core.attention import Options, Region
from rushlight._core.formats import contiguous_format
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._names import layer_rules
from rushlight._ops import attention_by_library, history
from rushlight._ops.elementwise import widened
from rushlight._ops.masking import dropout
from rushlight._ops.normalization import softmax_grad
from rushlight._ops.table import FUNCTIONAL, LOWER, op
from rushlight._tensor import tape
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor, on_value, requires_grad

_FEW_QUERIES = 16  # Tiles have their vectors along the queries.
_MAX_WIDTH = 256  # So that a thread's blocks fit its scratch memory.
_PIECES, _PART_QUERIES = 8, 256  # A backward pass is cut until it has so many, or parts so short.


def _attention_rule(
    scores: Layout, mask: Layout | None, scale: Operand, *, causal: bool
) -> Signature:
    is_boolean = mask is not None and mask.dtype is dtypes.bool_
    casts = [scores.dtype, dtypes.bool_ if is_boolean else scores.dtype, scores.dtype]
    return Signature(
        scores.shape, scores.dtype, casts, [scores, mask and mask.expand(scores.shape), scale]
    )


@formula(_attention_rule)
def _attention_softmax(scores: Array, mask: Array, scale: Array, *, causal: bool) -> Array:
    x, last = scores * scale, (scores.ndim - 1,)
    if causal:
        x = prims.where(prims.iota(x, x.shape, -1) <= prims.iota(x, x.shape, -2), x, -math.inf)
    if mask is not None:
        x = prims.where(mask, x, -math.inf) if prims.dtype_of(mask) is dtypes.bool_ else x + mask
    top = prims.largest(x, last)
    hidden = top == -math.inf  # A query that may see no key gets zeros, not NaN.
    weights = prims.exp(x - prims.where(hidden, 0, top))
    return weights * prims.where(hidden, 0, 1 / prims.total(weights, last))


def _attention_grads(grad: Tensor, result: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    by_mask = softmax_grad(grad, result, -1)
    return by_mask * scale, by_mask


@op(grads={("scores", "mask"): _attention_grads})
def _attention_weights(scores: Tensor, mask: Tensor | None, scale: float, causal: bool) -> Tensor:
    return _attention_softmax(scores, mask, scale, causal=causal)


def _from_scores(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, scale: float, causal: bool, p: float = 0
) -> Tensor:
    weights = _attention_weights(query @ key.mT, mask, scale, causal)
    return (dropout(weights, p) if p else weights) @ value


def _tiled_rule(scale: Operand, *operands: Any, options: Options) -> Signature:
    query, _, value, *saved, mask = operands
    length = attention.regions(query.shape, value.shape, options, backward=bool(saved))[1]
    casts = [query.dtype] * (len(operands) + 1)
    if mask is not None and mask.dtype is dtypes.bool_:
        casts[-1] = dtypes.bool_
    return Signature((length,), query.dtype, casts)


@formula(_tiled_rule)
def _attention(*operands: Array, options: Options) -> Array:
    return prims.attend(options, *operands)


@formula(_tiled_rule)
def _attention_backward(*operands: Array, options: Options) -> Array:
    return prims.attend_backward(options, *operands)


def _part_of(flat: Tensor, region: Region) -> Tensor:
    """Return one result of a primitive, with its parts added up, on a storage of its own."""
    shape, strides, offset = region
    if shape[0] > 1:
        return on_value(flat._storage.value, flat._layout.restride(*region)).sum(0)
    return on_value(flat._storage.value, flat._layout.restride(shape[1:], strides[1:], offset))


def _grads_on_the_tape(
    grad: Tensor, operands: tuple[Tensor, ...], mask: Tensor | None, scale: float, causal: bool
) -> list[Any]:
    """A second derivative needs the matrix of scores."""
    inputs = [each.clone().requires_grad_() for each in operands]
    query, key, value = map(widened, inputs)
    result = _from_scores(query, key, value, mask, scale, causal).to(grad.dtype)
    return list(history.grad(result, inputs, grad, create_graph=True))


def _tiled_grads(
    grad: list[Tensor],
    results: list[Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float,
    options: Options,
) -> list[Any]:
    if tape.mode.enabled:
        return _grads_on_the_tape(grad[0], (query, key, value), mask, scale, options.causal)
    *batch, length, _ = query._layout.shape
    options = options._replace(
        parts=max(min(_PIECES // math.prod(batch), length // _PART_QUERIES), 1)
    )
    flat = _attention_backward(scale, query, key, value, *results, grad[0], mask, options=options)
    places = attention.regions(query._layout.shape, value._layout.shape, options, backward=True)[0]
    return [_part_of(flat, each) for each in places]


@op(grads={("query", "key", "value"): _tiled_grads}, history="ScaledDotProductFlashAttentionForCpu")
def _in_tiles(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, options: Options
) -> tuple[Tensor, ...]:
    flat = _attention(scale, query, key, value, mask, options=options)
    places = attention.regions(query._layout.shape, value._layout.shape, options, backward=False)[0]
    return tuple(_part_of(flat, each) for each in places)


def _library_grads(
    grad: list[Tensor],
    results: list[Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    how: vendor.Attention,
) -> list[Any]:
    operands, (attended, log_sums) = (query, key, value), results
    if tape.mode.enabled:
        return _grads_on_the_tape(grad[0], operands, None, how.scale, how.causal)
    how = how._replace(backward=True)
    return list(attention_by_library.results(how, *operands, attended, grad[0], log_sums))


@op(grads={("query", "key", "value"): _library_grads}, history="ScaledDotProductCudnnAttention")
def _by_library(
    query: Tensor, key: Tensor, value: Tensor, how: vendor.Attention
) -> tuple[Tensor, ...]:
    return attention_by_library.results(how, query, key, value)


def _suits_tiles(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whatever does not fit together is left to the products, which say what is wrong."""
    (length, width), (keys, key_width), (values, value_width) = (
        each._layout.shape[-2:] for each in (query, key, value)
    )
    return (
        length >= _FEW_QUERIES
        and not query.is_cuda
        and (width, keys) == (key_width, values)
        and max(width, value_width) <= _MAX_WIDTH
        and all(each._layout.numel for each in (query, key, value))
        and not (mask is not None and tape.mode.enabled and requires_grad(mask))
    )


def _attend_in_tiles(
    operands: tuple[Tensor, ...], mask: Any, scale: float, causal: bool, heads_inside: bool
) -> Tensor:
    batch = shapes.broadcast(*(each._layout.shape[:-2] for each in operands))
    query, key, value = (
        each if each._layout.shape[:-2] == batch else each.expand(batch + each._layout.shape[-2:])
        for each in operands
    )
    if mask is not None:
        # Converted first, so that it is not copied at its expanded size.
        mask = mask.detach() if mask.dtype is dtypes.bool_ else mask.detach().to(query.dtype)
        mask = mask.expand(*batch, query._layout.shape[-2], key._layout.shape[-2])
    is_training = tape.mode.enabled and any(map(requires_grad, operands))
    return _in_tiles(query, key, value, mask, scale, Options(causal, heads_inside, is_training))[0]


@op(forms=FUNCTIONAL, autocast=LOWER, names=layer_rules.attention)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return ``softmax(scale * query @ key.mT + mask) @ value``. A bool mask says what to keep."""
    dtype, mask, causal = query._layout.dtype, attn_mask, bool(is_causal)
    _check_attention(query, key, value, mask)
    scale = 1 / math.sqrt(query._layout.shape[-1] or 1) if scale is None else float(scale)
    heads_inside = not dropout_p and _has_heads_inside(query, key, value)
    is_plain = query._layout.device._is_gpu and mask is None and not dropout_p
    if is_plain and attention_by_library.suits(query, key, value, causal, enable_gqa):
        key, value = (_repeat_heads(each, query.size(1)) for each in (key, value))
        return _by_library(query, key, value, vendor.Attention(scale, causal, heads_inside))[0]
    operands, groups = (widened(query), widened(key), widened(value)), 0
    if enable_gqa:
        operands, mask, groups = _grouped(*operands, mask)
    if not dropout_p and _suits_tiles(*operands, mask):
        result = _attend_in_tiles(operands, mask, scale, causal, heads_inside)
        heads_inside = False  # They are so already.
    else:
        result = _from_scores(*operands, mask, scale, causal, dropout_p)
    if groups:
        result = standalone(result.flatten(-4, -3))
    if heads_inside:
        return _with_heads_inside(result, dtype)
    return result if result._layout.dtype is dtype else result.to(dtype)


def _has_heads_inside(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """Whether the query is [batch, position, head, width] in memory, and the result can be too."""
    shape, strides = query._layout.shape, query._layout.strides
    if len(shape) != 4 or 1 in shape[1:3] or shape[3] != value._layout.shape[-1]:
        return False
    if any(
        x._layout.rank > 4 or (x._layout.rank == 4 and x.size(0) > shape[0]) for x in (key, value)
    ):
        return False
    return strides[3] == 1 and 0 < strides[1] < strides[2]


@op(grads={"attended": lambda grad: grad})
def _with_heads_inside(attended: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Scripts merge the heads of such a result by ``transpose(1, 2).view(...)``, with no copy."""
    merged = attended.transpose(1, 2).to(dtype, copy=True, memory_format=contiguous_format)
    return standalone(merged.transpose(1, 2))


def _check_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    name, dtype = "scaled_dot_product_attention", query._layout.dtype
    if not dtype.is_floating_point or key.dtype is not dtype or value.dtype is not dtype:
        raise RuntimeError(f"{name}: query, key and value must have one floating dtype")
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise RuntimeError(f"{name}: query, key and value need at least 2 dims")
    if mask is not None and mask.dtype not in (dtypes.bool_, dtypes.float32, dtype):
        raise RuntimeError(f"{name}: attn_mask must be bool, float32 or {dtype}, not {mask.dtype}")


def _grouped(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
) -> tuple[tuple[Tensor, Tensor, Tensor], Tensor | None, int]:
    """Split the heads into [group, head], so that keys broadcast. Return how many groups, or 0."""
    heads, groups = query.size(-3), key.size(-3)
    for each in (key, value):
        if heads % (each.size(-3) or 1):
            raise RuntimeError(
                f"{each.size(-3)} key and value heads do not divide {heads} query heads"
            )
    if groups != value.size(-3) or groups in (0, heads):
        return (query, _repeat_heads(key, heads), _repeat_heads(value, heads)), mask, 0
    if mask is not None and mask.ndim > 2:
        mask = mask.expand(*mask.shape[:-3], heads, -1, -1).unflatten(-3, (groups, -1))
    return (query.unflatten(-3, (groups, -1)), key.unsqueeze(-3), value.unsqueeze(-3)), mask, groups


def _repeat_heads(tensor: Tensor, heads: int) -> Tensor:
    *batch, own, length, width = tensor.shape
    copies = heads // (own or 1)
    return tensor.unsqueeze(-3).expand(*batch, own, copies, length, width).flatten(-4, -3)
