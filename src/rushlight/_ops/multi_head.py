"""Attention with several heads, and the projections around it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._names import layer_rules
from rushlight._ops.copies import cat
from rushlight._ops.products import linear
from rushlight._ops.table import BY_PARTS, FUNCTIONAL, functionals, op
from rushlight._tensor.tensor import Tensor


def _projected(
    inputs: Sequence[Tensor], weights: Sequence[Tensor | None], bias: Tensor | None
) -> Sequence[Tensor]:
    """``weights`` are those of the query, the key and the value, or one that stacks the three."""
    query, key, value = inputs
    given = [each for each in weights if each is not None]
    if len(given) != len(weights):
        raise AssertionError("multi_head_attention_forward: a projection's weight is None")
    if len(given) == 1 and query is key is value:
        return linear(query, given[0], bias).chunk(3, -1)
    biases = (None,) * 3 if bias is None else bias.chunk(3)
    return list(map(linear, inputs, given[0].chunk(3) if len(given) == 1 else given, biases))


def _split_heads(projected: Tensor, heads: int, batch_first: bool) -> Tensor:
    """Return ``(batch, heads, length, head_dim)``."""
    parts = projected.unflatten(-1, (heads, projected.shape[-1] // heads))
    if projected.ndim == 2:
        return parts.transpose(0, 1).unsqueeze(0)
    return parts.transpose(1, 2) if batch_first else parts.permute(1, 2, 0, 3)


def _extended(rows: Tensor, bias: Tensor | None, static: Tensor | None, zero: bool) -> Tensor:
    """Return the keys or the values that are attended to, by head."""
    batch, heads, _, width = rows.shape
    if static is not None:
        if bias is not None or static.ndim != 3 or static.shape[::2] != (batch * heads, width):
            raise AssertionError(
                f"static keys and values take no bias, and must be [{batch * heads}, length, "
                f"{width}], not {list(static.shape)}"
            )
        rows = static.unflatten(0, (batch, heads))
    extra = [] if bias is None else [bias.reshape(heads, 1, width).expand(batch, -1, -1, -1)]
    if zero:
        extra.append(rows.new_zeros(batch, heads, 1, width))
    return cat([rows, *extra], 2) if extra else rows


def _additive(mask: Tensor, dtype: dtypes.dtype) -> Tensor:
    if mask.dtype is dtypes.bool_:
        return mask.new_zeros((), dtype=dtype).masked_fill(mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise AssertionError(f"a mask must be bool or floating point, not {mask.dtype}")
    return mask.to(dtype)


def _merged_mask(
    pairs: Tensor | None, padding: Tensor | None, q: Tensor, keys: int, batched: bool
) -> Tensor | None:
    """Return what to add to the scores, which are ``(batch, heads, queries, keys)``."""
    batch, heads, queries, _ = q.shape
    mask = None
    if pairs is not None:
        allowed = (queries, keys), (batch * heads, queries, keys)
        if pairs.shape not in allowed:
            raise RuntimeError(f"attn_mask must have one of the sizes {allowed}, not {pairs.shape}")
        mask = _additive(pairs, q.dtype)
        mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
    if padding is not None:
        wanted = (batch, keys) if batched else (keys,)
        if padding.shape != wanted:
            raise AssertionError(f"key_padding_mask must have sizes {wanted}, not {padding.shape}")
        by_key = _additive(padding, q.dtype).reshape(batch, 1, 1, keys)
        mask = by_key if mask is None else mask + by_key
    return mask


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        raise AssertionError("query, key and value must all be 2-D or all be 3-D")
    if query.shape[-1] != width:
        raise AssertionError(f"query must have {width} features, not {query.shape[-1]}")
    if heads <= 0 or width % heads:
        raise AssertionError(f"{heads} heads do not divide {width} features")


@op(forms=FUNCTIONAL, autocast=BY_PARTS, names=layer_rules.multi_head_attention)
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    _batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What ``nn.MultiheadAttention`` computes, on inputs of ``(length, [batch,] features)``.

    ``bias_k`` and ``bias_v`` are one more key and value, and ``add_zero_attn`` adds one of zeros.
    ``static_k`` and ``static_v`` are keys and values that have been projected and split already.
    """
    _check_inputs(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal describes attn_mask, so attn_mask must be given too")
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("bias_k and bias_v must be given together")
    separate = (q_proj_weight, k_proj_weight, v_proj_weight)
    inward = separate if use_separate_proj_weight else (in_proj_weight,)
    projected = _projected((query, key, value), inward, in_proj_bias)
    q, k, v = (_split_heads(each, num_heads, _batch_first) for each in projected)
    if k.shape != v.shape or q.size(0) != k.size(0):
        raise AssertionError(
            f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)} "
            "must have one batch size, and key and value one length"
        )
    k = _extended(k, bias_k, static_k, add_zero_attn)
    v = _extended(v, bias_v, static_v, add_zero_attn)
    added, batched = (bias_k is not None) + bool(add_zero_attn), query.ndim == 3
    causal = is_causal and key_padding_mask is None and not need_weights
    pairs = None if causal else attn_mask
    mask = _merged_mask(pairs, key_padding_mask, q, k.shape[2] - added, batched)
    if added and mask is not None:
        mask = cat([mask, mask.new_zeros(*mask.shape[:-1], added)], -1)
    dropout, weights = dropout_p if training else 0.0, None
    if need_weights:
        scores = q / math.sqrt(q.shape[-1]) @ k.mT
        weights = (scores if mask is None else scores + mask).softmax(-1)
        weights = functionals["dropout"](weights, dropout)
        mixed = weights @ v
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if batched else weights[0]
    else:
        mixed = functionals["scaled_dot_product_attention"](q, k, v, mask, dropout, causal)
    mixed = mixed.transpose(1, 2) if _batch_first else mixed.permute(2, 0, 1, 3)
    return linear(mixed.reshape(query.shape), out_proj_weight, out_proj_bias), weights
