"""Attention with several heads, and the projections around it."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._ops.factories import empty
from rushlight._tensor.tensor import Tensor
from rushlight.nn import functional, init
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in each head, and projects the result.

    Inputs are ``(length, batch, features)``, or have the batch first, or have no batch dim.
    """

    __module__ = "rushlight.nn.modules.activation"  # Where pickles find it, as in PyTorch.

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if add_bias_kv or add_zero_attn:
            raise NotImplementedError("add_bias_kv and add_zero_attn are not supported")
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"{embed_dim=} and {num_heads=} must be positive")
        if embed_dim % num_heads:
            raise AssertionError(f"{num_heads} heads do not divide {embed_dim} features")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        packed = self.kdim == self.vdim == embed_dim
        for name, shape, present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
        ):
            parameter = Parameter(empty(shape, device=device, dtype=dtype)) if present else None
            self.register_parameter(name, parameter)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters(recurse=False):
            (init.xavier_uniform_ if parameter.ndim == 2 else init.zeros_)(parameter)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output and, if needed, the weights. A bool mask says what to leave out.

        ``is_causal`` is a promise that ``attn_mask`` is the causal mask.
        """
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            raise AssertionError("query, key and value must all be 2-D or all be 3-D")
        if is_causal and attn_mask is None:
            raise RuntimeError("is_causal describes attn_mask, so attn_mask must be given too")
        batched = query.ndim == 3
        q, k, v = map(self._split_heads, self._project(query, key, value))
        if k.shape != v.shape or len(q) != len(k):
            raise AssertionError(
                f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)} "
                "must have one batch size, and key and value one length"
            )
        causal = is_causal and key_padding_mask is None and not need_weights
        mask = _merged_mask(None if causal else attn_mask, key_padding_mask, q, k, batched)
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = q / math.sqrt(self.head_dim) @ k.mT
            weights = (scores if mask is None else scores + mask).softmax(-1)
            weights = functional.dropout(weights, dropout)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if batched else weights[0]
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v, mask, dropout, causal)
        mixed = mixed.transpose(1, 2) if self.batch_first else mixed.permute(2, 0, 1, 3)
        output = functional.linear(
            mixed.reshape(query.shape), self.out_proj.weight, self.out_proj.bias
        )
        return output, weights

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        for name, each, width in zip(
            ("query", "key", "value"), (query, key, value), (self.embed_dim, self.kdim, self.vdim)
        ):
            if each.shape[-1] != width:
                error = AssertionError if each is query else RuntimeError
                raise error(f"{name} must have {width} features, not {each.shape[-1]}")
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is None:
            weights = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        elif query is key is value:
            return functional.linear(query, packed, bias).chunk(3, -1)
        else:
            weights = packed.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return list(map(functional.linear, (query, key, value), weights, biases))

    def _split_heads(self, projected: Tensor) -> Tensor:
        """Return ``(batch, heads, length, head_dim)``."""
        heads = projected.unflatten(-1, (self.num_heads, self.head_dim))
        if projected.ndim == 2:
            return heads.transpose(0, 1).unsqueeze(0)
        return heads.transpose(1, 2) if self.batch_first else heads.permute(1, 2, 0, 3)


def _merged_mask(
    pairs: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor, batched: bool
) -> Tensor | None:
    """Return what to add to the scores, which are ``(batch, heads, queries, keys)``."""
    (batch, heads, queries, _), keys = q.shape, k.shape[2]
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


def _additive(mask: Tensor, dtype: dtypes.dtype) -> Tensor:
    if mask.dtype is dtypes.bool_:
        return mask.new_zeros((), dtype=dtype).masked_fill(mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise AssertionError(f"a mask must be bool or floating point, not {mask.dtype}")
    return mask.to(dtype)
