"""Averaged stochastic gradient descent."""

from __future__ import annotations

from rushlight._ops.arithmetic import lerp
from rushlight._ops.factories import zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real
from rushlight.optim.optimizer import ParamsT

__all__ = ["ASGD"]


class ASGD(PerParameter):
    """Descends at a decaying rate. ``state["ax"]`` averages the parameter from step ``t0`` on."""

    _implied_options = PerParameter._implied_options | {"capturable": False}
    _scalar_state = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr, weight_decay=weight_decay)
        defaults = {
            "lr": lr,
            "lambd": lambd,
            "alpha": alpha,
            "t0": t0,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        lr, decay = float(group["lr"]), float(group["lambd"])
        state = self.state[param]
        if not state:
            state.update(step=_updates.new_count(), eta=_updates.new_count(lr))
            state.update(mu=_updates.new_count(1), ax=zeros_like(param))
        count, rate = state["step"].item() + 1, state["eta"].item()

        grad = _updates.gradient(param, group["maximize"], group["weight_decay"])
        moved = _updates.descend(as_real(param), grad, rate, shrink=1 - decay * rate)
        average = as_real(state["ax"])
        store(average, lerp(average, moved, state["mu"].item()))
        _updates.set_count(state["eta"], lr / (1 + decay * lr * count) ** group["alpha"])
        _updates.set_count(state["mu"], 1 / max(1, count - group["t0"]))
        _updates.set_count(state["step"], count)
