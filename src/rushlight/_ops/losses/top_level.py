"""The losses that PyTorch also offers at the top level, where a number names the reduction.

Their default is no reduction. That is what PyTorch does, though its signatures say the mean.
"""

from __future__ import annotations

from rushlight._names import layer_rules, rules
from rushlight._ops.losses import binary, ctc, margins, regression
from rushlight._ops.losses.reducing import reduced
from rushlight._ops.table import FLOAT32, FUNCTION, op
from rushlight._tensor.tensor import Tensor


def _named(reduction: int) -> str:
    if not isinstance(reduction, int):
        raise TypeError(f"reduction is an int here, not {reduction!r}; nn.functional takes names")
    if not 0 <= reduction <= 2:
        raise RuntimeError(f"reduction is 0 (none), 1 (mean) or 2 (sum), not {reduction}")
    return ("none", "mean", "sum")[reduction]


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: int = 0,
) -> Tensor:
    """See ``nn.functional.binary_cross_entropy_with_logits``."""
    return binary.binary_cross_entropy_with_logits(
        input, target, weight, reduction=_named(reduction), pos_weight=pos_weight
    )


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def kl_div(
    input: Tensor, target: Tensor, reduction: int = 0, *, log_target: bool = False
) -> Tensor:
    """See ``nn.functional.kl_div``."""
    return regression.kl_div(input, target, reduction=_named(reduction), log_target=log_target)


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def poisson_nll_loss(
    input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: int
) -> Tensor:
    """See ``nn.functional.poisson_nll_loss``."""
    return regression.poisson_nll_loss(
        input, target, log_input, full, eps=eps, reduction=_named(reduction)
    )


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = 0
) -> Tensor:
    """See ``nn.functional.margin_ranking_loss``."""
    return margins.margin_ranking_loss(input1, input2, target, margin, reduction=_named(reduction))


@op(forms=FUNCTION, autocast=FLOAT32, elementwise=True)
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, reduction: int = 0
) -> Tensor:
    """See ``nn.functional.hinge_embedding_loss``."""
    return margins.hinge_embedding_loss(input, target, margin, reduction=_named(reduction))


@op(forms=FUNCTION, autocast=FLOAT32, names=rules.same_as(margins.cosine_embedding_loss))
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: int = 0
) -> Tensor:
    """See ``nn.functional.cosine_embedding_loss``."""
    return margins.cosine_embedding_loss(
        input1, input2, target, margin, reduction=_named(reduction)
    )


@op(forms=FUNCTION, autocast=FLOAT32, names=layer_rules.unify_rows)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: int = 0,
) -> Tensor:
    """See ``nn.functional.triplet_margin_loss``. Here the margin need not be positive."""
    distance = margins.norm_distance(p, eps)
    losses = margins.triplet_terms(anchor, positive, negative, distance, margin, swap)
    return reduced(losses, _named(reduction))


@op(forms=FUNCTION, autocast=FLOAT32, names=layer_rules.ctc_loss)
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: ctc.Lengths,
    target_lengths: ctc.Lengths,
    blank: int = 0,
    reduction: int = 0,
    zero_infinity: bool = False,
) -> Tensor:
    """See ``nn.functional.ctc_loss``."""
    return ctc.ctc_loss(
        log_probs, targets, input_lengths, target_lengths, blank, _named(reduction), zero_infinity
    )
