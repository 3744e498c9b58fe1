"""Adadelta."""

from __future__ import annotations

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adadelta"]


@pointwise(FLOATS)
def _adadelta(grad: Array, grad_squares: Array, move_squares: Array, *, eps: Array) -> Array:
    return prims.sqrt(move_squares + eps) / prims.sqrt(grad_squares + eps) * grad


class Adadelta(PerParameter):
    """Scales the gradient by the ratio of two running root mean squares: of moves, and its own."""

    _implied_options = PerParameter._implied_options | {"capturable": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr, eps=eps, weight_decay=weight_decay)
        if not 0 <= rho <= 1:
            raise ValueError(f"rho must be from 0 to 1, not {rho}")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            state["step"] = _updates.new_count()
            state.update(square_avg=zeros_like(param), acc_delta=zeros_like(param))
        count, rho = state["step"].item() + 1, float(group["rho"])

        grad = _updates.gradient(param, group["maximize"], group["weight_decay"])
        grad_squares = _updates.mean_square(as_real(state["square_avg"]), grad, rho)
        move_squares = as_real(state["acc_delta"])
        move = _adadelta(grad, grad_squares, move_squares, eps=float(group["eps"]))
        _updates.mean_square(move_squares, move, rho)
        _updates.descend(as_real(param), move, float(group["lr"]))
        _updates.set_count(state["step"], count)
