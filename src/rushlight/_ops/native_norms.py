"""The top-level forms of the norms, which order their arguments differently or return more."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.shapes import Shape, integers
from rushlight._names import layer_rules, rules
from rushlight._ops import batch_norms
from rushlight._ops.group_norm import group_norm
from rushlight._ops.normalization import layer_norm
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tensor import Tensor

Results = tuple[Tensor, Tensor, Tensor]


@op(forms=FUNCTION, names=layer_rules.per_channel)
def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """See ``nn.functional.batch_norm``."""
    if not input.numel():
        return batch_norms.without_elements(input, (weight, bias))
    running = running_mean, running_var
    return native_batch_norm(input, weight, bias, *running, training, momentum, eps)[0]


@op(forms=FUNCTION, names=layer_rules.per_channel)
def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """See ``nn.functional.instance_norm``."""
    running, affine = (running_mean, running_var), (weight, bias)
    return batch_norms.normalize_instances(input, use_input_stats, running, affine, momentum, eps)


def _beside(result: Tensor, affine: batch_norms.Pair, mean: Tensor, scale: Tensor) -> Results:
    """Return a result with its statistics, which take the parameters' dtype if there are any."""
    dtype = next(each.dtype for each in (*affine, result) if each is not None)
    return result, mean.to(dtype), scale.to(dtype)


def _statistics(input: Tensor, dims: Shape, eps: float) -> tuple[Tensor, Tensor]:
    mean, variance = batch_norms.moments(input, dims)
    return mean if input.numel() else mean.new_zeros(mean.shape), (variance + eps).rsqrt()


@op(forms=FUNCTION, names=layer_rules.with_channel_statistics)
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Results:
    """Return ``batch_norm``, and in training the batch's mean and reciprocal deviation."""
    if training and not input.numel():
        raise RuntimeError(f"native_batch_norm: an input of sizes {list(input.shape)} is empty")
    dims, affine = batch_norms.batch_dims(input, training), (weight, bias)
    result, mean, scale = batch_norms.normalize_channels(
        "batch_norm", input, dims, (running_mean, running_var), affine, momentum, eps
    )
    kept = slice(None if training else 0)
    return _beside(result, affine, mean.flatten()[kept].clone(), scale.flatten()[kept].clone())


@op(forms=FUNCTION, names=rules.unify)
def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Results:
    """Return ``layer_norm``, and each row's mean and reciprocal deviation."""
    result = layer_norm(input, normalized_shape, weight, bias, eps)
    dims = tuple(range(-len(integers(normalized_shape)), 0))
    return _beside(result, (weight, bias), *_statistics(input.detach(), dims, eps))


@op(forms=FUNCTION, names=layer_rules.with_group_statistics)
def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> Results:
    """Return ``group_norm``, and each group's mean and reciprocal deviation."""
    result = group_norm(input.reshape(N, C, HxW), group, weight, bias, eps).view(input.shape)
    mean, scale = _statistics(input.reshape(N, group, C // group * HxW), (2,), eps)
    return _beside(result, (weight, bias), mean.squeeze(2), scale.squeeze(2))
