"""Norms other than layer norm: batch, group, RMS and unit length."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, broadcast, integers
from rushlight._ops.elementwise import check_kind
from rushlight._ops.normalization import _wide, layer_norm
from rushlight._ops.table import FUNCTION, FUNCTIONAL, op
from rushlight._tensor import tape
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
    dims, grad, input = tuple(range(-count, 0)), _wide(grad), _wide(input)
    scale = ((input * input).mean(dims, True) + eps).rsqrt()
    unit = input * scale
    inner = grad if weight is None else grad * weight
    return scale * (inner - unit * (inner * unit).mean(dims, True)), grad * unit


@op(grads={("input", "weight"): _rms_grads})
def _rms_normalized(input: Tensor, weight: Tensor | None, eps: float, count: int) -> Tensor:
    return _rms_norm(input, weight, eps, count=count)


@op(forms=FUNCTION | FUNCTIONAL)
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


def _check_channels(name: str, input: Tensor, **vectors: Tensor | None) -> None:
    check_kind(name, input.dtype, (dtypes.FLOAT,))
    if input.ndim < 2:
        raise RuntimeError(f"{name}: the input needs 2 or more dims, but has {input.ndim}")
    for label, each in vectors.items():
        if each is not None and (
            each.shape != input.shape[1:2]
            or each.dtype not in (input.dtype, dtypes.widened(input.dtype))
        ):
            raise RuntimeError(
                f"{name}: {label} must be {input.dtype} [{input.shape[1]}], "
                f"not {each.dtype} {list(each.shape)}"
            )


def _by_channel(vector: Tensor, like: Tensor) -> Tensor:
    return _wide(vector).view([len(vector)] + [1] * (like.ndim - 2))


def _scale_and_shift(unit: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    scaled = unit if weight is None else unit * _by_channel(weight, unit)
    return scaled if bias is None else scaled + _by_channel(bias, unit)


@op(forms=FUNCTION | FUNCTIONAL)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give each example's groups of channels mean 0 and variance 1, then scale and shift."""
    _check_channels("group_norm", input, weight=weight, bias=bias)
    batch, channels = input.shape[:2]
    if num_groups <= 0 or channels % num_groups:
        raise RuntimeError(f"group_norm: {num_groups} groups do not divide {channels} channels")
    length = math.prod(input.shape[1:]) // num_groups
    unit = layer_norm(_wide(input).reshape(batch, num_groups, length), (length,), None, None, eps)
    return _scale_and_shift(unit.view(input.shape), weight, bias).to(input.dtype)


def _track(running: Tensor | None, latest: Tensor, momentum: float) -> None:
    if running is not None:
        running.copy_(_wide(running) * (1 - momentum) + latest.view(-1) * momentum)


@op(forms=FUNCTIONAL)
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel (dim 1) mean 0 and variance 1, then scale and shift.

    In training the statistics are the batch's, and the running ones move towards them.
    """
    running = {"running_mean": running_mean, "running_var": running_var}
    _check_channels("batch_norm", input, weight=weight, bias=bias, **running)
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be positive, not {eps}")
    wide = _wide(input)
    if training:
        if (running_mean is None) != (running_var is None):
            raise ValueError("batch_norm: give both running_mean and running_var, or neither")
        dims = (0, *range(2, input.ndim))
        count = math.prod(input.shape[dim] for dim in dims)
        if count == 1:
            raise ValueError(
                "batch_norm: training needs more than 1 value per channel, "
                f"but the input has sizes {list(input.shape)}"
            )
        if not count:
            return _scale_and_shift(wide, weight, bias).to(input.dtype, copy=True)
        mean = wide.mean(dims, True)
        centred = wide - mean
        variance = centred.square().mean(dims, True)
        tape.without_grad(_track, running_mean, mean, momentum)
        tape.without_grad(_track, running_var, variance.detach() * (count / (count - 1)), momentum)
    elif running_mean is None or running_var is None:
        raise RuntimeError("batch_norm: running_mean and running_var are needed outside training")
    else:
        centred, variance = wide - _by_channel(running_mean, wide), _by_channel(running_var, wide)
    return _scale_and_shift(centred * (variance + eps).rsqrt(), weight, bias).to(input.dtype)


@op(forms=FUNCTIONAL)
def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the ``p``-norm along ``dim``, or by ``eps`` if that is larger."""
    return input / input.norm(p, dim, True).clamp_min(eps)


@op(forms=FUNCTION | FUNCTIONAL)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along ``dim``, after broadcasting."""
    shape, dtype = broadcast(x1.shape, x2.shape), dtypes.promote_types(x1.dtype, x2.dtype)
    check_kind("cosine_similarity", dtype, (dtypes.FLOAT,))
    first, second = (normalize(each.to(dtype).expand(shape), 2, dim, eps) for each in (x1, x2))
    return (first * second).sum(dim)
