"""Adam with Nesterov's momentum."""

from __future__ import annotations

import numpy as np

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["NAdam"]


@pointwise(FLOATS)
def _nadam(
    param: Array,
    grad: Array,
    mean: Array,
    mean_square: Array,
    *,
    grad_rate: Array,
    mean_rate: Array,
    correction: Array,
    eps: Array,
    shrink: Array,
) -> Array:
    scale = prims.sqrt(mean_square / correction) + eps
    return param * shrink - (grad_rate * grad + mean_rate * mean) / scale


def _momentum(group: Group, count: float) -> float:
    """Rises from half of the first beta towards all of it."""
    remaining = 0.96 ** (count * float(group["momentum_decay"]))
    return float(group["betas"][0]) * (1 - 0.5 * remaining)


class NAdam(PerParameter):
    """Like Adam, but steps along the running mean as it would be one step ahead."""

    _implied_options = PerParameter._implied_options | {
        "capturable": False,
        "decoupled_weight_decay": False,
    }
    _scalar_state = ("step", "mu_product")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        _updates.check_not_negative(
            lr=lr, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay
        )
        _updates.check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            state.update(step=_updates.new_count(), mu_product=_updates.new_count(1))
            state.update(exp_avg=zeros_like(param), exp_avg_sq=zeros_like(param))
        count, lr = state["step"].item() + 1, float(group["lr"])
        beta1, beta2 = map(float, group["betas"])
        now, ahead = _momentum(group, count), _momentum(group, count + 1)
        # Rounded as it is stored, so that a run resumed from a checkpoint gives the same numbers.
        factors = np.array([state["mu_product"].item(), now], state["mu_product"].dtype._numpy)
        product = float(factors[0] * factors[1])

        grad, shrink = _updates.gradient_and_shrink(param, group)
        target = as_real(param)
        result = _nadam(
            target,
            grad,
            _updates.mean(as_real(state["exp_avg"]), grad, beta1),
            _updates.mean_square(as_real(state["exp_avg_sq"]), grad, beta2),
            grad_rate=lr * (1 - now) / (1 - product),
            mean_rate=lr * ahead / (1 - product * ahead),
            correction=1 - beta2**count,
            eps=float(group["eps"]),
            shrink=shrink,
        )
        store(target, result)
        _updates.set_count(state["mu_product"], product)
        _updates.set_count(state["step"], count)
