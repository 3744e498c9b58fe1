"""Adam."""

from __future__ import annotations

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.comparison import maximum
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real, updated
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adam"]


@pointwise(FLOATS)
def _adam(
    param: Array,
    mean: Array,
    mean_square: Array,
    *,
    step_size: Array,
    correction: Array,
    eps: Array,
    shrink: Array,
) -> Array:
    return param * shrink - step_size * mean / (prims.sqrt(mean_square) / correction + eps)


class Adam(PerParameter):
    """Steps along the gradient's running mean, divided by the root of its running mean square.

    ``weight_decay`` is an L2 penalty or, with ``decoupled_weight_decay``, shrinks the parameter.
    ``amsgrad`` divides by the largest mean square so far.
    """

    _implied_options = PerParameter._implied_options | {
        "amsgrad": False,
        "capturable": False,
        "fused": None,
        "decoupled_weight_decay": False,
    }

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        _updates.check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            state["step"] = _updates.new_count()
            for name in ["exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * bool(group["amsgrad"]):
                state[name] = zeros_like(param)
        count = state["step"].item() + 1
        beta1, beta2 = map(float, group["betas"])

        grad, shrink = _updates.gradient_and_shrink(param, group)
        mean = _updates.mean(as_real(state["exp_avg"]), grad, beta1)
        mean_square = _updates.mean_square(as_real(state["exp_avg_sq"]), grad, beta2)
        if group["amsgrad"]:
            largest = as_real(state["max_exp_avg_sq"])
            mean_square = updated(largest, maximum(largest, mean_square))
        target = as_real(param)
        result = _adam(
            target,
            mean,
            mean_square,
            step_size=float(group["lr"]) / (1 - beta1**count),
            correction=(1 - beta2**count) ** 0.5,
            eps=float(group["eps"]),
            shrink=shrink,
        )
        store(target, result)
        _updates.set_count(state["step"], count)
