"""Losses that ask one score or distance to beat another by a margin."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._core import dtypes
from rushlight._names import layer_rules, rules
from rushlight._ops import checks
from rushlight._ops.comparison import where
from rushlight._ops.distances import pairwise_distance
from rushlight._ops.elementwise import check_kind
from rushlight._ops.factories import arange
from rushlight._ops.losses.reducing import chosen_reduction, reduced
from rushlight._ops.table import BY_PARTS, FLOAT32, FUNCTIONAL, op
from rushlight._tensor.tensor import Tensor


def _check_same_rank(name: str, *tensors: Tensor) -> None:
    if len({each.ndim for each in tensors}) > 1:
        sizes = ", ".join(str(list(each.shape)) for each in tensors)
        raise RuntimeError(f"{name}: the tensors must have equally many dims, but are {sizes}")


@op(namespace="nn.functional", autocast=FLOAT32, elementwise=True)
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Ask ``input1`` to be the larger where the target is 1, and ``input2`` where it is -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    _check_same_rank("margin_ranking_loss", input1, input2, target)
    return reduced((-target * (input1 - input2) + float(margin)).clamp_min(0), reduction)


@op(namespace="nn.functional", autocast=FLOAT32, elementwise=True)
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Ask a distance to be small where the target is 1, and above ``margin`` where it is -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    apart = where(target != 1, (float(margin) - input).clamp_min(0), 0)
    return reduced(apart.to(input.dtype) + where(target != -1, input, 0), reduction)


@op(
    namespace="nn.functional",
    autocast=FLOAT32,
    names=rules.pattern("b", input1="b f", input2="b f", target="b"),
)
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Ask a cosine to be 1 where the target is 1, and below ``margin`` where it is -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise RuntimeError(
            "cosine_embedding_loss: needs two matrices and a 1-d target, or two vectors and a 0-d "
            f"one, not {list(input1.shape)}, {list(input2.shape)} and {list(target.shape)}"
        )
    first, second = ((each * each).sum(-1) + 1e-12 for each in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    apart = where(target == -1, (cosine - margin).clamp_min(0), 0)
    return reduced(where(target == 1, 1 - cosine, apart), reduction)


Distance = Callable[[Tensor, Tensor], Tensor]


def triplet_terms(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance: Distance,
    margin: float,
    swap: bool,
) -> Tensor:
    """Return each triplet's loss."""
    _check_same_rank("triplet_margin_loss", anchor, positive, negative)
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return (margin + near - far).clamp_min(0)


def norm_distance(p: float = 2.0, eps: float = 1e-6) -> Distance:
    return lambda first, second: pairwise_distance(first, second, p, eps)


def check_triplet_margin(margin: float) -> None:
    if margin <= 0:
        raise ValueError(f"a triplet loss needs a positive margin, not {margin}")


@op(namespace="nn.functional", autocast=FLOAT32, names=layer_rules.unify_rows)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Ask each anchor to be nearer its positive than its negative, in the ``p``-norm.

    With ``swap``, the negative must be as far from the positive too.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    check_triplet_margin(margin)
    distance = norm_distance(p, eps)
    return reduced(triplet_terms(anchor, positive, negative, distance, margin, swap), reduction)


@op(forms=FUNCTIONAL, autocast=BY_PARTS, names=rules.by_parts)
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """Return ``triplet_margin_loss`` under any measure of distance."""
    check_triplet_margin(margin)
    distance = norm_distance() if distance_function is None else distance_function
    return reduced(triplet_terms(anchor, positive, negative, distance, margin, swap), reduction)


def _score_rows(name: str, input: Tensor, target: Tensor) -> Tensor:
    """Return the scores as ``(batch, classes)``."""
    check_kind(name, input.dtype, (dtypes.FLOAT,))
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(
            f"{name}: the input must be (batch, classes) or (classes), not {list(input.shape)}"
        )
    if target.dtype is not dtypes.int64:
        raise RuntimeError(f"{name}: class labels must be int64, not {target.dtype}")
    return input if input.ndim == 2 else input.reshape(1, -1)


def _misfit(name: str, input: Tensor, target: Tensor) -> Exception:
    return RuntimeError(
        f"{name}: a target of sizes {list(target.shape)} does not suit "
        f"an input of sizes {list(input.shape)}"
    )


@op(
    forms=FUNCTIONAL,
    autocast=FLOAT32,
    names=rules.pattern("b", input="b c", target="b", weight="c"),
)
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Ask the label's score to beat every other. Each shortfall is raised to the power ``p``."""
    name, reduction = "multi_margin_loss", chosen_reduction(size_average, reduce, reduction)
    if p not in (1, 2):
        raise ValueError(f"{name}: p must be 1 or 2, not {p}")
    scores = _score_rows(name, input, target)
    batch, classes = scores.shape
    if target.ndim > 1 or target.numel() != batch:
        raise _misfit(name, input, target)
    if weight is not None and (weight.shape != (classes,) or weight.dtype is not input.dtype):
        raise (RuntimeError if weight.ndim == 1 else ValueError)(
            f"{name}: weight must be {input.dtype} [{classes}], "
            f"not {weight.dtype} {list(weight.shape)}"
        )
    labels = checks.in_range(name, target.reshape(batch, 1), classes, error=RuntimeError)
    gaps = margin - scores.gather(1, labels) + scores
    gaps = where((gaps > 0) & (arange(classes, device=input.device) != labels), gaps, 0)
    losses = (gaps if p == 1 else gaps * gaps).mean(1, True)
    if weight is not None:
        losses = losses * weight[labels]
    return reduced(losses.view(target.shape), reduction)


@op(forms=FUNCTIONAL, autocast=FLOAT32, names=rules.pattern("b", input="b _", target="b _"))
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Ask each label's score to beat every other class's by 1. A -1 ends a row's labels."""
    name, reduction = "multilabel_margin_loss", chosen_reduction(size_average, reduce, reduction)
    scores = _score_rows(name, input, target)
    classes = scores.shape[1]
    if (target.shape or (1,)) != (input.shape or (1,)):
        raise _misfit(name, input, target)
    labels = target.reshape(scores.shape)
    labels = checks.in_range(name, labels, classes, ignored=-1, error=RuntimeError)
    places = arange(classes, device=input.device)
    listed = (places < where(labels < 0, places, classes).amin(1, True)).unsqueeze(2)
    is_label = (listed & (labels.unsqueeze(2) == places)).any(1, True)
    gaps = 1 - scores.gather(1, labels.clamp_min(0)).unsqueeze(2) + scores.unsqueeze(1)
    losses = where(listed & ~is_label & (gaps > 0), gaps, 0).sum((1, 2)) / classes
    return reduced(losses.view(input.shape[:-1]), reduction)
