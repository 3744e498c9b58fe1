"""Cross entropy against class labels. It reads no data, so it fuses with what surrounds it."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import layer_rules
from rushlight._ops import checks
from rushlight._ops.comparison import where
from rushlight._ops.elementwise import check_kind
from rushlight._ops.gathering import take_at
from rushlight._ops.losses.reducing import chosen_reduction, reduced
from rushlight._ops.table import BY_PARTS, FLOAT32, FUNCTIONAL, functionals, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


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
    return reduced(losses.squeeze(dim), reduction)


@op(forms=FUNCTIONAL, autocast=FLOAT32, names=layer_rules.class_loss)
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


@op(forms=FUNCTIONAL, autocast=FLOAT32, names=layer_rules.class_loss)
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
    return reduced(-terms.sum(dim), reduction)


@op(forms=FUNCTIONAL, autocast=BY_PARTS, names=layer_rules.linear_class_loss)
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """Return ``cross_entropy`` of a linear map, whose weight is ``(classes, *extra, features)``.

    The logits are formed whole, whatever chunks ``options`` asks for.
    """
    _check_projection(input, linear_weight, linear_bias)
    shape = (*input.shape[:-1], *linear_weight.shape[:-1])
    if target.shape == shape and ignore_index is not None:
        raise RuntimeError("linear_cross_entropy: a target of probabilities has no ignore_index")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = functionals["linear"](input, linear_weight.flatten(0, -2), bias).view(shape)
    if options is not None and options.acc_dtype is not None:
        logits = logits.to(options.acc_dtype)
        weight = None if weight is None else weight.to(logits.dtype)
    ignored = -100 if ignore_index is None else ignore_index
    loss = cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
    return loss if options is None else loss.to(input.dtype)


def _check_projection(input: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    ranks = (1, 2) if weight.ndim == 2 else (2,)
    if weight.ndim < 2 or input.ndim not in ranks or input.shape[-1] != weight.shape[-1]:
        raise RuntimeError(
            f"linear_cross_entropy: an input of sizes {list(input.shape)} must be (batch, "
            f"features), and a linear_weight of sizes {list(weight.shape)} (classes, ..., features)"
        )
    if bias is not None and bias.shape != weight.shape[:-1]:
        raise RuntimeError(
            f"linear_cross_entropy: linear_bias must be {list(weight.shape[:-1])}, "
            f"not {list(bias.shape)}"
        )
