"""Attention with several heads, and the projections around it."""

from __future__ import annotations

from typing import Any

from rushlight._ops.factories import empty
from rushlight._ops.multi_head import multi_head_attention_forward
from rushlight._tensor.tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules.linear import NonDynamicallyQuantizableLinear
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
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"{embed_dim=} and {num_heads=} must be positive")
        if embed_dim % num_heads:
            raise AssertionError(f"{num_heads} heads do not divide {embed_dim} features")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        self.add_zero_attn = add_zero_attn
        packed = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        for name, shape, present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ):
            parameter = Parameter(empty(shape, device=device, dtype=dtype)) if present else None
            self.register_parameter(name, parameter)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters(recurse=False):
            (init.zeros_, init.xavier_uniform_, init.xavier_normal_)[parameter.ndim - 1](parameter)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        newer = {"bias_k": None, "bias_v": None, "add_zero_attn": False}
        newer["_qkv_same_embed_dim"] = self.kdim == self.vdim == self.embed_dim
        vars(self).update(newer | vars(self))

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
        return multi_head_attention_forward(
            *(query, key, value, self.embed_dim, self.num_heads),
            *(self.in_proj_weight, self.in_proj_bias, self.bias_k, self.bias_v, self.add_zero_attn),
            *(self.dropout, self.out_proj.weight, self.out_proj.bias, self.training),
            *(key_padding_mask, need_weights, attn_mask, not self._qkv_same_embed_dim),
            *(self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            _batch_first=self.batch_first,
        )
