"""Loss functions. None reads data, so a loss and its gradient fuse with what surrounds them."""

from __future__ import annotations

import warnings

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._ops import checks
from rushlight._ops.comparison import where
from rushlight._ops.elementwise import FLOATS, check_kind, pointwise
from rushlight._ops.gathering import take_at
from rushlight._ops.table import FUNCTIONAL, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Return the reduction meant, where the two older flags take precedence."""
    if size_average is None and reduce is None:
        return reduction
    by_flags = "mean" if size_average is None or size_average else "sum"
    reduction = by_flags if reduce is None or reduce else "none"
    warnings.warn(f"size_average and reduce are deprecated; use {reduction=}", stacklevel=4)
    return reduction


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction is 'none', 'mean' or 'sum', not {reduction!r}")


# Picking each row's class and placing a value at it are each other's derivative. Both compare
# positions rather than index, so that they fuse with log_softmax and with its derivative.
def _is_label(shape: Shape, labels: Array, ignored: Array, dim: int) -> Array:
    return (prims.iota(labels, shape, dim) == labels) & (labels != ignored)


def _pick_rule(input: Layout, labels: Layout, ignored: Operand, *, dim: int) -> Signature:
    return Signature(labels.shape, input.dtype, [input.dtype, dtypes.int64, dtypes.int64])


@formula(_pick_rule)
def _nll(input: Array, labels: Array, ignored: Array, *, dim: int) -> Array:
    return prims.total(prims.where(_is_label(input.shape, labels, ignored, dim), -input, 0), (dim,))


def _place_rule(
    values: Layout, labels: Layout, ignored: Operand, *, dim: int, shape: Shape
) -> Signature:
    casts = [values.dtype, dtypes.int64, dtypes.int64]
    return Signature(shape, values.dtype, casts, options={"dim": dim})


@formula(_place_rule, takes_shape=True)
def _nll_backward(values: Array, labels: Array, ignored: Array, *, dim: int, shape: Shape) -> Array:
    return prims.where(_is_label(shape, labels, ignored, dim), -values, 0)


def _picked_grad(
    grad: Tensor, labels: Tensor, ignored: int, dim: int, input_shape: Shape
) -> Tensor:
    return _nll_placed(grad, labels, ignored, dim, input_shape)


def _placed_grad(grad: Tensor, labels: Tensor, ignored: int, dim: int) -> Tensor:
    return _nll_picked(grad, labels, ignored, dim)


@op(grads={"input": _picked_grad})
def _nll_picked(input: Tensor, labels: Tensor, ignored: int, dim: int) -> Tensor:
    return _nll(input, labels, ignored, dim=dim)


@op(grads={"values": _placed_grad})
def _nll_placed(values: Tensor, labels: Tensor, ignored: int, dim: int, shape: Shape) -> Tensor:
    return _nll_backward(values, labels, ignored, dim=dim, shape=shape)


def _class_dim(name: str, input: Tensor, target: Tensor, weight: Tensor | None) -> int:
    if not isinstance(target, Tensor):
        raise TypeError(f"{name}: target must be a Tensor, not {type(target).__name__}")
    layout = input._layout
    if not layout.rank:
        error = IndexError if name == "cross_entropy" else ValueError
        raise error(f"{name}: the input needs at least one dim")
    check_kind(name, layout.dtype, (dtypes.FLOAT,))
    dim = min(1, layout.rank - 1)
    if weight is not None and weight.shape != (layout.shape[dim],):
        raise RuntimeError(
            f"{name}: weight must have one entry for each of {layout.shape[dim]} classes, "
            f"but has sizes {list(weight.shape)}"
        )
    return dim


def _checked_labels(name: str, input: Tensor, target: Tensor, dim: int, ignored: int) -> Tensor:
    """Return the labels with a class dim of size 1, so that they broadcast against the input."""
    shape, found = input._layout.shape, target._layout.shape
    wanted = shape[:dim] + shape[dim + 1 :]
    if found != wanted and (wanted or found != (1,)):
        error = ValueError if (found or (0,))[:1] != wanted[:1] else RuntimeError
        raise error(
            f"{name}: an input of sizes {list(shape)} needs a target of sizes {list(wanted)}, "
            f"not {list(found)}"
        )
    if target._layout.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(f"{name}: class labels must be int64 or uint8, not {target.dtype}")
    labels = target if target._layout.dtype is dtypes.int64 else target.long()
    labels = checks.in_range(name, labels, shape[dim], ignored=ignored)
    return labels.unsqueeze(dim) if len(found) < len(shape) else labels


def _by_class(weight: Tensor, input: Tensor) -> Tensor:
    return weight.view([-1] + [1] * (input.ndim - 2))


def _label_loss(
    logs: Tensor,
    labels: Tensor,
    dim: int,
    weight: Tensor | None,
    ignored: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    dtype = logs._layout.dtype
    if weight is not None and weight.dtype is not dtype:
        raise RuntimeError(f"the class weights are {weight.dtype}, but the input is {dtype}")
    if dtype.itemsize == 2:  # The sum over a batch, and its count, would overflow a half.
        wide = None if weight is None else weight.float()
        return _label_loss(logs.float(), labels, dim, wide, ignored, reduction, smoothing).to(dtype)
    losses = _nll_picked(logs, labels, ignored, dim)
    shares = kept = labels != ignored
    if weight is not None:
        shares = where(kept, take_at(weight, [where(kept, labels, 0)], (None,), labels.shape), 0)
        losses = losses * shares
    if smoothing:
        weighted = logs if weight is None else logs * _by_class(weight, logs)
        losses = losses * (1 - smoothing) - where(kept, weighted.mean(dim, True), 0) * smoothing
    if reduction == "mean":
        return losses.sum() / shares.sum()
    return _reduced(losses.squeeze(dim), reduction)


@op(forms=FUNCTIONAL)
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-probability that ``input`` gives each label. Classes are in dim 1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    dim = _class_dim("nll_loss", input, target, weight)
    labels = _checked_labels("nll_loss", input, target, dim, ignore_index)
    return _label_loss(input, labels, dim, weight, ignore_index, reduction)


@op(forms=FUNCTIONAL)
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Compare logits, with classes in dim 1, against labels or against class probabilities."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    dim = _class_dim("cross_entropy", input, target, weight)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"cross_entropy: label_smoothing {label_smoothing} is not in [0, 1]")
    if target._layout.shape != input._layout.shape:
        labels = _checked_labels("cross_entropy", input, target, dim, ignore_index)
        logs = input.log_softmax(dim)
        return _label_loss(logs, labels, dim, weight, ignore_index, reduction, label_smoothing)
    if not target.dtype.is_floating_point or ignore_index >= 0:
        raise RuntimeError(
            "cross_entropy: a target with the input's sizes holds probabilities, "
            "so it must be floating point and cannot have an ignore_index"
        )
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / (input.shape[dim] or 1)
    terms = input.log_softmax(dim) * target
    if weight is not None:
        terms = terms * _by_class(weight, input)
    return _reduced(-terms.sum(dim), reduction)


def _check_sizes(name: str, input: Tensor, target: Tensor, *, broadcasts: bool) -> None:
    if not isinstance(target, Tensor):
        raise TypeError(f"{name}: target must be a Tensor, not {type(target).__name__}")
    if target._layout.shape != input._layout.shape:
        message = f"{name}: target size {list(target.shape)} is not input size {list(input.shape)}"
        if not broadcasts:
            raise ValueError(message)
        warnings.warn(f"{message}; broadcasting them is likely to be a mistake", stacklevel=4)


def _weighted(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return _reduced(losses, reduction)
    if weight.shape != losses.shape:
        raise ValueError(f"weight size {list(weight.shape)} is not {list(losses.shape)}")
    if reduction == "mean":
        return (losses * weight).sum() / weight.sum()
    return _reduced(losses * weight, reduction)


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


@op(forms=FUNCTIONAL)
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the squared error."""
    _check_sizes("mse_loss", input, target, broadcasts=True)
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted(_squared_error(input, target), weight, reduction)


@op(forms=FUNCTIONAL)
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """Return the absolute error."""
    _check_sizes("l1_loss", input, target, broadcasts=True)
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted((input - target).abs(), weight, reduction)


@pointwise(FLOATS, grads={"error": lambda grad, error, delta: grad * error.clamp(-delta, delta)})
def _huber(error: Array, *, delta: Array) -> Array:
    size = prims.absolute(error)
    return prims.where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta))


@op(forms=FUNCTIONAL)
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Return half the squared error up to ``delta``, continued as a straight line."""
    _check_sizes("huber_loss", input, target, broadcasts=True)
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, not {delta}")
    losses = _huber(input - target, delta=delta)
    # Unlike the other weighted means, this one divides by the count.
    return _reduced(_weighted(losses, weight, "none"), reduction)


@op(forms=FUNCTIONAL)
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """Return the absolute error, with its corner rounded within ``beta`` of zero."""
    _check_sizes("smooth_l1_loss", input, target, broadcasts=True)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta cannot be negative, but is {beta}")
    error = input - target
    losses = _huber(error, delta=beta) / beta if beta else error.abs()
    return _reduced(losses, chosen_reduction(size_average, reduce, reduction))


@formula(lambda input, role: Signature(input.shape, input.dtype, [input.dtype]))
def _probability_check(input: Array, *, role: str) -> Array:
    return prims.require(
        input,
        (input >= 0) & (input <= 1),
        lambda bad: RuntimeError(f"binary_cross_entropy: {role} {bad} is not between 0 and 1"),
    )


def _bce_by_input(grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
    if input.dtype.itemsize == 2:  # The floor below is zero as a half.
        grad, input, target = grad.float(), input.float(), target.float()
    return grad * (input - target) / ((1 - input) * input).clamp(min=1e-12)


@pointwise(FLOATS)
def _bce_terms(input: Array, target: Array) -> Array:
    """Logarithms stop at -100, so that a confident mistake has a finite loss."""
    hit, miss = prims.log(input), prims.log1p(-input)
    hit, miss = prims.where(hit < -100, -100, hit), prims.where(miss < -100, -100, miss)
    return (target - 1) * miss - target * hit


@op(grads={"input": _bce_by_input, "target": lambda grad, input: grad * (1 / input - 1).log()})
def _bce(input: Tensor, target: Tensor) -> Tensor:
    return _bce_terms(
        _probability_check.check(input, role="input"),
        _probability_check.check(target, role="target"),
    )


def _rescaled(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else (losses * weight.expand(losses.shape)).to(losses.dtype)


@op(forms=FUNCTIONAL)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compare predicted probabilities against target probabilities, element by element."""
    _check_sizes("binary_cross_entropy", input, target, broadcasts=False)
    if target.dtype is not input.dtype:
        raise RuntimeError(
            f"binary_cross_entropy: the target is {target.dtype}, but the input is {input.dtype}"
        )
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _reduced(_rescaled(_bce(input, target), weight), reduction)


def _boost(target: Array, pos_weight: Array) -> Array:
    return 1 if pos_weight is None else (pos_weight - 1) * target + 1


def _logit_by_target(grad: Tensor, input: Tensor, pos_weight: Tensor | None) -> Tensor:
    if pos_weight is None:
        return grad * -input
    return grad * ((pos_weight - 1) * _logit_bce(input, input.new_ones(())) - input)


@pointwise(
    FLOATS,
    grads={
        "input": lambda grad, input, target, pos_weight: (
            grad * (_boost(target, pos_weight) * (input.sigmoid() - 1) + (1 - target))
            if pos_weight is not None
            else grad * (input.sigmoid() - target)
        ),
        "target": _logit_by_target,
        "pos_weight": lambda grad, input, target: (
            grad * target * _logit_bce(input, input.new_ones(()))
        ),
    },
)
def _logit_bce(input: Array, target: Array, pos_weight: Array = None) -> Array:
    log_hit = prims.where(input < 0, input, 0) - prims.log1p(prims.exp(-prims.absolute(input)))
    return (1 - target) * input - _boost(target, pos_weight) * log_hit


@op(forms=FUNCTIONAL)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return ``binary_cross_entropy`` of ``sigmoid(input)``, without overflow."""
    name = "binary_cross_entropy_with_logits"
    _check_sizes(name, input, target, broadcasts=False)
    for each in (input, target):
        check_kind(name, each.dtype, (dtypes.FLOAT,))
    reduction = chosen_reduction(size_average, reduce, reduction)
    boost = None if pos_weight is None else pos_weight.expand(input.shape)
    losses = _logit_bce(input, target, boost).to(target.dtype)
    return _reduced(_rescaled(losses, weight), reduction)


@op(forms=FUNCTIONAL)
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
    return _reduced(losses, reduction)
