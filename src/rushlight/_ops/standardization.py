"""Norms that treat each example alone: RMS, local response and unit length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, broadcast, integers, wrap_dim
from rushlight._names import rules
from rushlight._ops.elementwise import check_kind, widened
from rushlight._ops.padding import pad
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _rms_rule(input: Layout, weight: Operand, eps: Operand, *, count: int) -> Signature:
    dims = tuple(range(input.rank - count, input.rank))
    casts = [dtypes.widened(input.dtype)] * 3
    return Signature(input.shape, input.dtype, casts, options={"dims": dims})


@formula(_rms_rule)
def _rms_norm(x: Array, weight: Array, eps: Array, *, dims: Shape) -> Array:
    result = x * (1 / prims.sqrt(prims.total(x * x, dims) / prims.size(x, dims) + eps))
    return result if weight is None else result * weight


def _rms_grads(
    grad: Tensor, input: Tensor, weight: Tensor | None, eps: float, count: int
) -> tuple[Tensor, Tensor]:
    dims, grad, input = tuple(range(-count, 0)), widened(grad), widened(input)
    scale = ((input * input).mean(dims, True) + eps).rsqrt()
    unit = input * scale
    inner = grad if weight is None else grad * weight
    return scale * (inner - unit * (inner * unit).mean(dims, True)), grad * unit


@op(grads={("input", "weight"): _rms_grads})
def _rms_normalized(input: Tensor, weight: Tensor | None, eps: float, count: int) -> Tensor:
    return _rms_norm(input, weight, eps, count=count)


@op(forms=FUNCTION | FUNCTIONAL, gpu_autocast=FLOAT32, names=rules.unify)
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Give the last dims a mean square of 1, then scale."""
    shape, layout = integers(normalized_shape), input._layout
    check_kind("rms_norm", layout.dtype, (dtypes.FLOAT,))
    if not shape or layout.shape[-len(shape) :] != shape:
        raise RuntimeError(f"rms_norm: sizes {list(input.shape)} must end with {list(shape)}")
    if weight is not None and weight._layout.shape != shape:
        raise RuntimeError(f"rms_norm: weight must be {list(shape)}, not {list(weight.shape)}")
    if eps is None:
        eps = 2.0**-52 if layout.dtype is dtypes.float64 else 2.0**-23
    return _rms_normalized(input, weight, eps, len(shape))


@op(forms=FUNCTIONAL, names=rules.keep)
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide by ``(k + alpha * m) ** beta``, where m is the mean square of ``size`` channels."""
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: the input needs 3 or more dims, not {input.ndim}")
    if not input.numel():
        return input
    if size < 1:
        raise RuntimeError(f"local_response_norm: size must be positive, not {size}")
    squares = pad(widened(input).square(), (0, 0) * (input.ndim - 2) + (size // 2, (size - 1) // 2))
    sums = squares.unfold(1, size, 1).sum(-1)
    if not input.is_floating_point():
        return input / (sums // size * alpha + k) ** beta
    return (input / (sums / size * alpha + k) ** beta).to(input.dtype)


@op(forms=FUNCTIONAL, gpu_autocast=FLOAT32, names=rules.keep)
def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the ``p``-norm along ``dim``, or by ``eps`` if that is larger."""
    return input / input.norm(p, dim, True).clamp_min(eps)


@op(forms=FUNCTION | FUNCTIONAL, gpu_autocast=FLOAT32, names=rules.unify_and_remove)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along ``dim``, after broadcasting."""
    shape, dtype = broadcast(x1.shape, x2.shape), dtypes.promote_types(x1.dtype, x2.dtype)
    check_kind("cosine_similarity", dtype, (dtypes.FLOAT,))
    first, second = (normalize(each.to(dtype).expand(shape), 2, dim, eps) for each in (x1, x2))
    return (first * second).sum(dim)


@op(forms=FUNCTION, names=rules.keep)
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """Return the norm of each slice along ``dim``, with dims kept, or for -1 that of the whole."""
    if dim == -1:
        return v.norm(pow)
    kept = wrap_dim(dim, v.ndim)
    others = [each for each in range(v.ndim) if each != kept]
    return v.norm(pow, others, True) if others else v.unsqueeze(-1).norm(pow, -1)
