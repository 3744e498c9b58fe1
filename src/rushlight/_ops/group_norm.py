"""Group norm. Sums go over each channel's positions first, which suits any order in memory."""

from __future__ import annotations

import math
import operator

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import layer_rules
from rushlight._ops import batch_norms
from rushlight._ops.batch_norms import by_channel, check_channels
from rushlight._ops.channel_order import is_channels_last, laid_out_like
from rushlight._ops.elementwise import widened
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._tensor import tape
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _positions(rank: int) -> Shape:
    return tuple(range(2, rank))


def _rule(image: Layout, *others: Operand, groups: int) -> Signature:
    shape, wide = image.shape[:2] + (1,) * (image.rank - 2), dtypes.widened(image.dtype)
    return Signature(shape, wide, [wide] * (1 + len(others)))


def _over_groups(x: Array, groups: int) -> Array:
    """Return the mean of each example's group, repeated for each of its channels."""
    sums = prims.total(x, _positions(x.ndim))
    grouped = prims.reshape(sums, (x.shape[0], groups, x.shape[1] // groups))
    count = prims.size(grouped, (2,)) * prims.size(x, _positions(x.ndim))
    means = prims.total(grouped, (2,)) / count
    return prims.reshape(prims.expand(means, grouped.shape), sums.shape)


@formula(_rule)
def _group_mean(x: Array, *, groups: int) -> Array:
    return _over_groups(x, groups)


@formula(_rule)
def _group_scale(x: Array, mean: Array, eps: Array, *, groups: int) -> Array:
    centred = x - mean
    return 1 / prims.sqrt(_over_groups(centred * centred, groups) + eps)


def _averaged(x: Tensor, groups: int) -> Tensor:
    """``_group_mean``, in ordinary ops if it must have a derivative."""
    if not tape.mode.enabled:
        return _group_mean(x, groups=groups)
    means = x.mean(_positions(x.ndim), True) if x.ndim > 2 else x
    grouped = means.unflatten(1, (groups, -1))
    return grouped.mean(2, True).expand(grouped.shape).flatten(1, 2)


def _grads(
    grad: Tensor,
    input: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    eps: float,
    groups: int,
) -> tuple[Tensor, Tensor, Tensor]:
    grad, dims = widened(grad), _positions(input.ndim)
    if tape.mode.enabled:  # A second derivative must see how the statistics move.
        mean = _averaged(widened(input), groups)
        scale = (_averaged((input - mean).square(), groups) + eps).rsqrt()
    unit = (input - mean) * scale
    by_weight, by_bias = (x.sum(dims, True) if dims else x for x in (grad * unit, grad))
    gain = 1.0 if weight is None else weight
    share = gain / math.prod(input._layout.shape[2:])
    along, mean_grad = (_averaged(x * share, groups) for x in (by_weight, by_bias))
    return (grad * gain - mean_grad - unit * along) * scale, by_weight, by_bias


@op(grads={("input", "weight", "bias"): _grads}, history="NativeGroupNorm")
def _grouped(
    input: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    groups: int,
) -> Tensor:
    return batch_norms.standardize(input, mean, scale, weight, bias)


@op(forms=FUNCTION | FUNCTIONAL, gpu_autocast=FLOAT32, names=layer_rules.per_channel)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """Give each example's groups of channels mean 0 and variance 1, then scale and shift."""
    check_channels("group_norm", input, weight=weight, bias=bias)
    channels, groups = input.shape[1], operator.index(num_groups)
    if groups <= 0 or channels % groups:
        raise RuntimeError(f"group_norm: {groups} groups do not divide {channels} channels")
    if not input.numel():
        return batch_norms.without_elements(input, (weight, bias))
    image = laid_out_like(input, input) if is_channels_last(input) else input.contiguous()
    mean = _group_mean(image, groups=groups)
    scale = _group_scale(image, mean, float(eps), groups=groups)
    weight, bias = (None if each is None else by_channel(each, input) for each in (weight, bias))
    return _grouped(image, mean, scale, weight, bias, float(eps), groups)
