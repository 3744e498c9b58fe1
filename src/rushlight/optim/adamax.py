"""Adamax."""

from __future__ import annotations

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real, updated
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adamax"]


@pointwise(FLOATS)
def _fading_peak(peak: Array, grad: Array, *, keep: Array, eps: Array) -> Array:
    return prims.maximum(peak * keep, prims.absolute(grad) + eps)


@pointwise(FLOATS)
def _adamax(param: Array, mean: Array, peak: Array, *, step_size: Array) -> Array:
    return param - step_size * mean / peak


class Adamax(PerParameter):
    """Like Adam, but divides by a fading maximum of the gradient's magnitude."""

    _implied_options = PerParameter._implied_options | {"capturable": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        _updates.check_betas(betas)
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            state["step"] = _updates.new_count()
            state.update(exp_avg=zeros_like(param), exp_inf=zeros_like(param))
        count = state["step"].item() + 1
        beta1, beta2 = map(float, group["betas"])

        grad = _updates.gradient(param, group["maximize"], group["weight_decay"])
        mean = _updates.mean(as_real(state["exp_avg"]), grad, beta1)
        peak = as_real(state["exp_inf"])
        peak = updated(peak, _fading_peak(peak, grad, keep=beta2, eps=float(group["eps"])))
        target, step_size = as_real(param), float(group["lr"]) / (1 - beta1**count)
        store(target, _adamax(target, mean, peak, step_size=step_size))
        _updates.set_count(state["step"], count)
