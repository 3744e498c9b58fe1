"""Stochastic gradient descent."""

from __future__ import annotations

from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real, updated
from rushlight.optim.optimizer import ParamsT

__all__ = ["SGD"]


@pointwise(FLOATS)
def _sgd_velocity(velocity: Array, grad: Array, *, momentum: Array, weight: Array) -> Array:
    return velocity * momentum + weight * grad


@pointwise(FLOATS)
def _sgd(param: Array, direction: Array, *, lr: Array) -> Array:
    return param - lr * direction


@pointwise(FLOATS)
def _sgd_nesterov(
    param: Array, grad: Array, velocity: Array, *, lr: Array, momentum: Array
) -> Array:
    return param - lr * (grad + momentum * velocity)


class SGD(PerParameter):
    """Gradient descent, with optional momentum, which may be Nesterov's, and an L2 penalty."""

    _implied_options = PerParameter._implied_options | {"nesterov": False, "fused": None}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        _updates.check_not_negative(lr=lr, momentum=momentum, weight_decay=weight_decay)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("nesterov=True needs a momentum above 0, and no dampening")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        grad = _updates.gradient(param, group["maximize"], group["weight_decay"])
        lr, momentum = float(group["lr"]), float(group["momentum"])
        target = as_real(param)
        if momentum == 0:
            store(target, _sgd(target, grad, lr=lr))
            return
        state = self.state[param]
        if state.get("momentum_buffer") is None:
            state["momentum_buffer"] = zeros_like(param)
            velocity = updated(as_real(state["momentum_buffer"]), grad)
        else:
            buffer, weight = as_real(state["momentum_buffer"]), 1 - float(group["dampening"])
            velocity = updated(
                buffer, _sgd_velocity(buffer, grad, momentum=momentum, weight=weight)
            )
        if group["nesterov"]:
            store(target, _sgd_nesterov(target, grad, velocity, lr=lr, momentum=momentum))
        else:
            store(target, _sgd(target, velocity, lr=lr))
