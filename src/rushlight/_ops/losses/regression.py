"""Losses whose targets are real numbers, counts or distributions."""

from __future__ import annotations

import math

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._names import layer_rules
from rushlight._ops.comparison import where
from rushlight._ops.elementwise import FLOATS, check_kind, pointwise
from rushlight._ops.losses.reducing import check_sizes, chosen_reduction, reduced
from rushlight._ops.table import FLOAT32, FUNCTIONAL, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _weighted(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return reduced(losses, reduction)
    if weight.shape != losses.shape:
        raise ValueError(f"weight size {list(weight.shape)} is not {list(losses.shape)}")
    if reduction == "mean":
        return (losses * weight).sum() / weight.sum()
    return reduced(losses * weight, reduction)


@pointwise(
    FLOATS,
    grads={
        "input": lambda grad, input, target: 2 * (input - target) * grad,
        "target": lambda grad, input, target: 2 * (target - input) * grad,
    },
)
def _squared_error(input: Array, target: Array) -> Array:
    error = input - target
    return error * error


@op(forms=FUNCTIONAL, autocast=FLOAT32, elementwise=True)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the squared error."""
    check_sizes("mse_loss", input, target, broadcasts=True)
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted(_squared_error(input, target), weight, reduction)


@op(forms=FUNCTIONAL, autocast=FLOAT32, elementwise=True)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the absolute error."""
    check_sizes("l1_loss", input, target, broadcasts=True)
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted((input - target).abs(), weight, reduction)


@pointwise(FLOATS, grads={"error": lambda grad, error, delta: grad * error.clamp(-delta, delta)})
def _huber(error: Array, *, delta: Array) -> Array:
    size = prims.absolute(error)
    return prims.where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta))


@op(forms=FUNCTIONAL, autocast=FLOAT32, elementwise=True)
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Return half the squared error up to ``delta``, continued as a straight line."""
    check_sizes("huber_loss", input, target, broadcasts=True)
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, not {delta}")
    losses = _huber(input - target, delta=delta)
    # Unlike the other weighted means, this one divides by the count.
    return reduced(_weighted(losses, weight, "none"), reduction)


@op(forms=FUNCTIONAL, autocast=FLOAT32, elementwise=True)
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return the absolute error, with its corner rounded within ``beta`` of zero."""
    check_sizes("smooth_l1_loss", input, target, broadcasts=True)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta cannot be negative, but is {beta}")
    error = input - target
    losses = _huber(error, delta=beta) / beta if beta else error.abs()
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@op(namespace="nn.functional", autocast=FLOAT32, elementwise=True)
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """Return ``target * (log(target) - input)``. ``"batchmean"`` gives the divergence proper."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    for each in (input, target):
        check_kind("kl_div", each.dtype, (dtypes.FLOAT,))
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = where(target == 0, 0, target * target.log()) - target * input
    if reduction == "batchmean":
        return losses.sum() / (input.shape[0] if input.ndim else 1)
    return reduced(losses, reduction)


@op(namespace="nn.functional", autocast=FLOAT32, elementwise=True)
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-probability of counts, given rates or their logarithms.

    ``full`` adds Stirling's estimate of ``log(target!)``, which does not depend on the input.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        stirling = target * target.log() - target + 0.5 * (2 * math.pi * target).log()
        losses = losses + where(target <= 1, 0, stirling).to(losses.dtype)
    return reduced(losses, reduction)


def _negative_variance(bad: float) -> Exception:
    return ValueError(f"gaussian_nll_loss: var cannot be negative, but holds {bad}")


@formula(lambda var: Signature(var.shape, var.dtype, [var.dtype]))
def _variance_check(var: Array) -> Array:
    return prims.require(var, ~(var < 0), _negative_variance)


# The gradient passes the floor, so that a variance which has collapsed can still grow.
@op(grads={"var": lambda grad: grad})
def _floored_variance(var: Tensor, eps: float) -> Tensor:
    return _variance_check.check(var).clamp_min(eps)


def _variance_for(input: Tensor, var: Tensor | float) -> Tensor:
    """Return a variance for each element of the input, or one that is shared along one dim."""
    if not isinstance(var, Tensor):
        if var < 0:
            raise _negative_variance(var)
        return input.new_full((), var)
    if input.ndim and var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    differing = [size for size, wanted in zip(var.shape, input.shape) if size != wanted]
    if var.ndim != input.ndim or differing not in ([], [1]):
        raise ValueError(
            f"gaussian_nll_loss: var of sizes {list(var.shape)} must match the input's "
            f"{list(input.shape)}, but for a missing last dim or one dim of size 1"
        )
    return var


@op(forms=FUNCTIONAL, names=layer_rules.gaussian_loss)
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-density of a normal distribution. ``full`` adds its constant term."""
    var = _floored_variance(_variance_for(input, var), eps)
    losses = 0.5 * (var.log() + (input - target).square() / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
