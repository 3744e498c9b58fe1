"""Rectified Adam."""

from __future__ import annotations

import math

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["RAdam"]


@pointwise(FLOATS)
def _radam(
    param: Array,
    mean: Array,
    mean_square: Array,
    *,
    step_size: Array,
    trust: Array,
    eps: Array,
    shrink: Array,
) -> Array:
    # The choice is made here, so that the end of the warm-up compiles nothing.
    scaled = prims.where(trust > 0, mean * (trust / (prims.sqrt(mean_square) + eps)), mean)
    return param * shrink - step_size * scaled


def _trust(beta2: float, count: float) -> float:
    """Return the factor of an adaptive step, or 0 while the mean square has too few samples."""
    correction = 1 - beta2**count
    limit = 2 / (1 - beta2) - 1
    samples = limit - 2 * count * beta2**count / correction
    if samples <= 5:
        return 0.0
    ratio = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
    return math.sqrt(ratio * correction)


class RAdam(PerParameter):
    """Like Adam, but uses momentum alone at first, and then phases in the division."""

    _implied_options = PerParameter._implied_options | {
        "capturable": False,
        "decoupled_weight_decay": False,
    }

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        _updates.check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            state["step"] = _updates.new_count()
            state.update(exp_avg=zeros_like(param), exp_avg_sq=zeros_like(param))
        count = state["step"].item() + 1
        beta1, beta2 = map(float, group["betas"])

        grad, shrink = _updates.gradient_and_shrink(param, group)
        target = as_real(param)
        result = _radam(
            target,
            _updates.mean(as_real(state["exp_avg"]), grad, beta1),
            _updates.mean_square(as_real(state["exp_avg_sq"]), grad, beta2),
            step_size=float(group["lr"]) / (1 - beta1**count),
            trust=_trust(beta2, count),
            eps=float(group["eps"]),
            shrink=shrink,
        )
        store(target, result)
        _updates.set_count(state["step"], count)
