"""RMSprop."""

from __future__ import annotations

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.arithmetic import addcmul, sub
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real, updated
from rushlight.optim.optimizer import ParamsT

__all__ = ["RMSprop"]


@pointwise(FLOATS)
def _rmsprop_velocity(
    velocity: Array, grad: Array, squares: Array, *, momentum: Array, eps: Array
) -> Array:
    return velocity * momentum + grad / (prims.sqrt(squares) + eps)


class RMSprop(PerParameter):
    """Divides the gradient by the root of its running mean square or, if centered, variance."""

    _implied_options = PerParameter._implied_options | {
        "momentum": 0,
        "centered": False,
        "capturable": False,
    }

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        _updates.check_not_negative(
            lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum
        )
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        lr, alpha, eps = float(group["lr"]), float(group["alpha"]), float(group["eps"])
        momentum = float(group["momentum"])
        state = self.state[param]
        if not state:
            state.update(step=_updates.new_count(), square_avg=zeros_like(param))
            if momentum > 0:
                state["momentum_buffer"] = zeros_like(param)
            if group["centered"]:
                state["grad_avg"] = zeros_like(param)
        count = state["step"].item() + 1

        grad = _updates.gradient(param, group["maximize"], group["weight_decay"])
        squares = _updates.mean_square(as_real(state["square_avg"]), grad, alpha)
        if group["centered"]:
            mean = _updates.mean(as_real(state["grad_avg"]), grad, alpha)
            squares = addcmul(squares, mean, mean, value=-1.0)
        target = as_real(param)
        if momentum > 0:
            buffer = as_real(state["momentum_buffer"])
            velocity = _rmsprop_velocity(buffer, grad, squares, momentum=momentum, eps=eps)
            store(target, sub(target, updated(buffer, velocity), alpha=lr))
        else:
            _updates.descend_over_root(target, grad, squares, lr, eps)
        _updates.set_count(state["step"], count)
