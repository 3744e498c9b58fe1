"""Norms that keep running statistics for each channel: batch norm and instance norm."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import layer_rules
from rushlight._ops.channel_order import in_standard_order
from rushlight._ops.elementwise import FLOATS, broadcast_signature, check_kind, pointwise, widened
from rushlight._ops.table import op
from rushlight._tensor import tape
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor, requires_grad

Pair = tuple[Tensor | None, Tensor | None]


def check_channels(name: str, input: Tensor, **vectors: Tensor | None) -> None:
    """Require each vector to have one entry for each channel of the input."""
    layout = input._layout
    check_kind(name, layout.dtype, (dtypes.FLOAT,))
    if layout.rank < 2:
        raise RuntimeError(f"{name}: the input needs 2 or more dims, but has {layout.rank}")
    for label, each in vectors.items():
        if each is not None and (
            each._layout.shape != layout.shape[1:2]
            or each._layout.dtype not in (layout.dtype, dtypes.widened(layout.dtype))
        ):
            raise RuntimeError(
                f"{name}: {label} must be {input.dtype} [{input.shape[1]}], "
                f"not {each.dtype} {list(each.shape)}"
            )


def by_channel(vector: Tensor, like: Tensor) -> Tensor:
    """Shape a vector so that it broadcasts along dim 1 of ``like``."""
    return widened(vector).view(vector._layout.shape + (1,) * (like._layout.rank - 2))


def moments(input: Tensor, dims: Shape) -> tuple[Tensor, Tensor]:
    """Return the mean and the biased variance, with ``dims`` kept."""
    wide = widened(input)
    mean = wide.mean(dims, True)
    return mean, (wide - mean).square().mean(dims, True)


def _standardize_rule(input: Layout, *others: Operand) -> Signature:
    return broadcast_signature([input, *others], [dtypes.widened(input.dtype)] * 5, input.dtype)


@formula(_standardize_rule)
def standardize(x: Array, mean: Array, scale: Array, weight: Array, bias: Array) -> Array:
    result = (x - mean) * (scale if weight is None else scale * weight)
    return result if bias is None else result + bias


def _standardized_grads(
    grad: Tensor,
    input: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    eps: float,
    dims: Shape,
) -> tuple[Tensor, Tensor, Tensor]:
    grad = widened(grad)
    if dims and tape.mode.enabled:  # A second derivative must see how the statistics move.
        mean, variance = moments(input, dims)
        scale = (variance + eps).rsqrt()
    unit, gain = (input - mean) * scale, scale if weight is None else scale * weight
    if not dims:
        return grad * gain, grad * unit, grad
    by_weight, by_bias = (grad * unit).sum(dims, True), grad.sum(dims, True)
    count = math.prod(input._layout.shape[dim] for dim in dims)
    return (grad - by_bias / count - unit * (by_weight / count)) * gain, by_weight, by_bias


@op(grads={("input", "weight", "bias"): _standardized_grads}, history="NativeBatchNorm")
def _standardized(
    input: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    dims: Shape,
) -> Tensor:
    """The statistics are the input's own over ``dims``, or constants if there are no dims."""
    return standardize(input, mean, scale, weight, bias)


@pointwise(FLOATS)
def _moved_towards(running: Array, latest: Array, *, kept: Array, taken: Array) -> Array:
    return running * kept + latest * taken


def _track(running: Tensor | None, latest: Tensor, momentum: float, correction: float) -> None:
    if running is not None:
        latest = latest.flatten(1).mean(0) if len(latest) > 1 else latest.view(-1)
        running.copy_(
            _moved_towards(running, latest, kept=1 - momentum, taken=momentum * correction)
        )


def _own_statistics(
    input: Tensor, dims: Shape, running: Pair, momentum: float
) -> tuple[Tensor, Tensor]:
    mean, variance = moments(input, dims)
    count = math.prod(input._layout.shape[dim] for dim in dims)
    _track(running[0], mean, momentum, 1.0)
    if running[1] is not None:  # The ratio would need a dynamic size's value.
        _track(running[1], variance, momentum, count / (count - 1) if count > 1 else math.nan)
    return mean, variance


def normalize_channels(
    name: str,
    input: Tensor,
    dims: Shape,
    running: Pair,
    affine: Pair,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the result, and the mean and the reciprocal deviation that were used.

    Those are taken over ``dims``, and the running ones move towards them. Without dims, the running
    ones are used.
    """
    (mean, variance), (weight, bias) = running, affine
    check_channels(name, input, weight=weight, bias=bias, running_mean=mean, running_var=variance)
    if (mean is None) != (variance is None) and dims:
        raise ValueError(f"{name}: give both running_mean and running_var, or neither")
    if tape.mode.enabled and any(each is not None and requires_grad(each) for each in running):
        raise RuntimeError(f"{name}: running_mean and running_var cannot require gradients")
    input = in_standard_order(input)  # The result takes its order.
    if dims:
        mean, variance = tape.without_grad(_own_statistics, input, dims, running, momentum)
    elif mean is None or variance is None:
        raise RuntimeError(f"{name}: running_mean and running_var are needed outside training")
    else:  # A copy, because training may move the mean before this result's backward pass.
        mean, variance = by_channel(mean.clone(), input), by_channel(variance, input)
    scale = (variance + eps).rsqrt()
    weight, bias = (None if each is None else by_channel(each, input) for each in affine)
    return _standardized(input, mean, scale, weight, bias, eps, dims), mean, scale


def without_elements(input: Tensor, affine: Pair) -> Tensor:
    """Return an empty result through which the parameters get gradients of zero."""
    result = input.clone()
    for each in affine:
        if each is not None:
            result = result * each.sum()
    return result


def batch_dims(input: Tensor, training: bool) -> Shape:
    return (0, *range(2, input.ndim)) if training else ()


@op(namespace="nn.functional", names=layer_rules.per_channel)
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
    shape = input._layout.shape
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be positive, not {eps}")
    if training and math.prod(shape[:1] + shape[2:]) == 1:
        raise ValueError(
            "batch_norm: training needs more than 1 value per channel, "
            f"but the input has sizes {list(shape)}"
        )
    if 0 in shape:
        return without_elements(input, (weight, bias))
    dims, running = batch_dims(input, training), (running_mean, running_var)
    return normalize_channels("batch_norm", input, dims, running, (weight, bias), momentum, eps)[0]


def normalize_instances(
    input: Tensor, use_input_stats: bool, running: Pair, affine: Pair, momentum: float, eps: float
) -> Tensor:
    if not input.numel():
        return without_elements(input, affine)
    image = input.unsqueeze(2) if input.ndim == 2 else input.contiguous()
    dims = tuple(range(2, image.ndim)) if use_input_stats else ()
    result = normalize_channels("instance_norm", image, dims, running, affine, momentum, eps)[0]
    return result.squeeze(2) if input.ndim == 2 else result


@op(namespace="nn.functional", names=layer_rules.per_channel)
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel of each example mean 0 and variance 1, then scale and shift."""
    if use_input_stats and math.prod(input.shape[2:]) == 1:
        raise ValueError(
            "instance_norm: training needs more than 1 spatial element, "
            f"but the input has sizes {list(input.shape)}"
        )
    running = running_mean, running_var
    return normalize_instances(input, use_input_stats, running, (weight, bias), momentum, eps)
