"""Softmax, layer norm and attention: ops that work along rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.formats import contiguous_format
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, integers, wrap_dim
from rushlight._names import layer_rules, rules
from rushlight._ops import elementwise
from rushlight._ops.table import FUNCTION, FUNCTIONAL, LOWER, functionals, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor


def _along_dim(input: Layout, *, dim: int, dtype: dtypes.dtype) -> Signature:
    error = RuntimeError if dtype.is_complex else elementwise.UnsupportedDtypeError
    elementwise.check_kind("softmax", dtype, (dtypes.FLOAT,), error)
    dims = (wrap_dim(dim, input.rank),)[: input.rank]
    return Signature(input.shape, dtype, [dtype], options={"dims": dims})


@formula(_along_dim)
def _softmax(x: Array, *, dims: Shape) -> Array:
    weights = prims.exp(x - prims.largest(x, dims))
    return weights * (1 / prims.total(weights, dims))


@formula(_along_dim)
def _log_softmax(x: Array, *, dims: Shape) -> Array:
    shifted = x - prims.largest(x, dims)
    return shifted - prims.log(prims.total(prims.exp(shifted), dims))


def _wide(tensor: Tensor) -> Tensor:
    """Derivatives made of several ops compute half types in float32, as one op would."""
    return tensor.float() if tensor._layout.dtype.itemsize == 2 else tensor


def _softmax_grad(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    grad = _wide(grad)
    return result * (grad - (grad * result).sum(dim, True))


@op(grads={"input": _softmax_grad}, names=rules.keep)
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return ``exp(input)`` scaled to sum to one along ``dim``."""
    return _softmax(input, dim=operator.index(dim), dtype=dtypes.parse(dtype, input._layout.dtype))


@op(
    grads={
        "input": lambda grad, result, dim: grad - _wide(result).exp() * _wide(grad).sum(dim, True)
    },
    names=rules.keep,
)
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return the logarithm of ``softmax``, without forming it."""
    return _log_softmax(
        input, dim=operator.index(dim), dtype=dtypes.parse(dtype, input._layout.dtype)
    )


def _layer_norm_rule(input: Layout, *others: Operand, count: int) -> Signature:
    elementwise.check_kind("layer_norm", input.dtype, (dtypes.FLOAT,))
    wide = dtypes.widened(input.dtype)
    for each in others:
        if isinstance(each, Layout) and each.dtype not in (input.dtype, wide):
            raise RuntimeError(f"layer_norm: a parameter is {each.dtype}, the input {input.dtype}")
    dims = tuple(range(input.rank - count, input.rank))
    return Signature(input.shape, input.dtype, [wide] * 4, options={"dims": dims})


@formula(_layer_norm_rule)
def _layer_norm(x: Array, weight: Array, bias: Array, eps: Array, *, dims: Shape) -> Array:
    count = prims.size(x, dims)
    centred = x - prims.total(x, dims) / count
    result = centred * (1 / prims.sqrt(prims.total(centred * centred, dims) / count + eps))
    if weight is not None:
        result = result * weight
    return result if bias is None else result + bias


def _layer_norm_grads(
    grad: Tensor, input: Tensor, weight: Tensor | None, bias: Any, eps: float, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The statistics are computed again: the row is in cache, and nothing more need be saved.

    ``bias`` is named only so that changing it before the backward pass raises, as in PyTorch.
    """
    dims, grad, input = tuple(range(-count, 0)), _wide(grad), _wide(input)
    centred = input - input.mean(dims, True)
    scale = ((centred * centred).mean(dims, True) + eps).rsqrt()
    unit = centred * scale
    inner = grad if weight is None else grad * weight
    by_input = scale * (inner - inner.mean(dims, True) - unit * (inner * unit).mean(dims, True))
    return by_input, grad * unit, grad


@op(grads={("input", "weight", "bias"): _layer_norm_grads})
def _normalized(input: Tensor, weight: Any, bias: Any, eps: float, count: int) -> Tensor:
    return _layer_norm(input, weight, bias, eps, count=count)


@op(forms=FUNCTION | FUNCTIONAL, names=rules.unify)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """Give the last dims mean 0 and variance 1, then scale and shift."""
    shape = integers(normalized_shape)
    if not shape or input._layout.shape[-len(shape) :] != shape:
        raise RuntimeError(f"layer_norm: sizes {list(input.shape)} must end with {list(shape)}")
    for parameter in (weight, bias):
        if parameter is not None and parameter._layout.shape != shape:
            raise RuntimeError(
                f"layer_norm: weight and bias must be {list(shape)}, not {list(parameter.shape)}"
            )
    return _normalized(input, weight, bias, float(eps), len(shape))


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
    by_mask = _softmax_grad(grad, result, -1)
    return by_mask * scale, by_mask


@op(grads={("scores", "mask"): _attention_grads})
def _attention_weights(scores: Tensor, mask: Tensor | None, scale: float, causal: bool) -> Tensor:
    return _attention_softmax(scores, mask, scale, causal=causal)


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
    dtype = query._layout.dtype
    _check_attention(query, key, value, attn_mask)
    if enable_gqa:
        key, value = _repeat_heads(key, query), _repeat_heads(value, query)
    if scale is None:
        scale = 1 / math.sqrt(query._layout.shape[-1] or 1)
    weights = _attention_weights(
        _wide(query) @ _wide(key).mT, attn_mask, float(scale), bool(is_causal)
    )
    if dropout_p:
        weights = functionals["dropout"](weights, dropout_p)
    result = weights @ _wide(value)
    if not dropout_p and _has_heads_inside(query, result):
        return _with_heads_inside(result, dtype)
    return result if result._layout.dtype is dtype else result.to(dtype)


def _has_heads_inside(query: Tensor, result: Tensor) -> bool:
    """Whether the query is [batch, position, head, width] in memory, and the result can be too."""
    layout = query._layout
    if layout.rank != 4 or layout.shape != result._layout.shape or 1 in layout.shape[1:3]:
        return False
    return layout.strides[3] == 1 and 0 < layout.strides[1] < layout.strides[2]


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


def _repeat_heads(tensor: Tensor, query: Tensor) -> Tensor:
    heads = tensor.size(-3)
    copies, rest = divmod(query.size(-3), heads or 1)
    if rest:
        raise RuntimeError(
            f"{heads} key and value heads do not divide {query.shape[-3]} query heads"
        )
    *batch, _, length, width = tensor.shape
    return tensor.unsqueeze(-3).expand(*batch, heads, copies, length, width).flatten(-4, -3)
