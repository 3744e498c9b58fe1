"""Losses that treat each element as a choice between two classes."""

from __future__ import annotations

from rushlight._core import dtypes, prims
from rushlight._core.prims import Array
from rushlight._names import layer_rules
from rushlight._ops.elementwise import FLOATS, check_kind, pointwise
from rushlight._ops.losses.reducing import check_sizes, chosen_reduction, reduced, rescaled
from rushlight._ops.table import FLOAT32, FUNCTIONAL, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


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


@op(forms=FUNCTIONAL, autocast=FLOAT32, elementwise=True)
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Compare predicted probabilities against target probabilities, element by element."""
    check_sizes("binary_cross_entropy", input, target, broadcasts=False)
    if target.dtype is not input.dtype:
        raise RuntimeError(
            f"binary_cross_entropy: the target is {target.dtype}, but the input is {input.dtype}"
        )
    reduction = chosen_reduction(size_average, reduce, reduction)
    return reduced(rescaled(_bce(input, target), weight), reduction)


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


@op(namespace="nn.functional", autocast=FLOAT32, elementwise=True)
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
    check_sizes(name, input, target, broadcasts=False)
    for each in (input, target):
        check_kind(name, each.dtype, (dtypes.FLOAT,))
    reduction = chosen_reduction(size_average, reduce, reduction)
    boost = None if pos_weight is None else pos_weight.expand(input.shape)
    losses = _logit_bce(input, target, boost).to(target.dtype)
    return reduced(rescaled(losses, weight), reduction)


@op(forms=FUNCTIONAL, autocast=FLOAT32, elementwise=True)
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return ``log(1 + exp(-target * input))``, for targets of 1 and -1."""
    check_kind("soft_margin_loss", input.dtype, (dtypes.FLOAT,))
    margins = (input * target.expand(input.shape)).to(input.dtype)
    losses = _logit_bce(margins, margins.new_ones(()))
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@op(forms=FUNCTIONAL, names=layer_rules.unify_rows)
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Return the binary cross entropy of logits, averaged over the classes in the last dim."""
    check_kind("multilabel_soft_margin_loss", input.dtype, (dtypes.FLOAT,))
    reduction = chosen_reduction(size_average, reduce, reduction)
    losses = _logit_bce(input, target)
    if weight is not None:
        losses = losses * weight
    return reduced(losses.sum(input.ndim - 1) / input.size(-1), reduction)
