"""Softmax and layer norm: ops that work along rows."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, integers, wrap_dim
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.elementwise import widened
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._tensor.formulas import Signature, formula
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


def softmax_grad(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    grad = widened(grad)
    return result * (grad - (grad * result).sum(dim, True))


@op(grads={"input": softmax_grad}, gpu_autocast=FLOAT32, names=rules.keep)
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Return ``exp(input)`` scaled to sum to one along ``dim``."""
    return _softmax(input, dim=operator.index(dim), dtype=dtypes.parse(dtype, input._layout.dtype))


@op(
    grads={
        "input": lambda grad, result, dim: (
            grad - widened(result).exp() * widened(grad).sum(dim, True)
        )
    },
    gpu_autocast=FLOAT32,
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
    dims, grad, input = tuple(range(-count, 0)), widened(grad), widened(input)
    centred = input - input.mean(dims, True)
    scale = ((centred * centred).mean(dims, True) + eps).rsqrt()
    unit = centred * scale
    inner = grad if weight is None else grad * weight
    by_input = scale * (inner - inner.mean(dims, True) - unit * (inner * unit).mean(dims, True))
    return by_input, grad * unit, grad


@op(grads={("input", "weight", "bias"): _layer_norm_grads})
def _normalized(input: Tensor, weight: Any, bias: Any, eps: float, count: int) -> Tensor:
    return _layer_norm(input, weight, bias, eps, count=count)


@op(forms=FUNCTION | FUNCTIONAL, gpu_autocast=FLOAT32, names=rules.unify)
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
