"""Adagrad."""

from __future__ import annotations

from typing import Any

from rushlight._ops.arithmetic import addcmul
from rushlight._ops.factories import full_like
from rushlight._tensor.tensor import Tensor
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real, updated
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adagrad"]


class Adagrad(PerParameter):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _implied_options = PerParameter._implied_options | {"fused": None}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        numbers = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
        }
        _updates.check_not_negative(**numbers)
        flags = {
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, {**numbers, **flags})
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param] = self._initial_state(param)

    def _initial_state(self, param: Tensor) -> dict[str, Any]:
        start = self.defaults["initial_accumulator_value"]  # As in PyTorch, no group's own counts.
        total = full_like(param, complex(start, start) if param.dtype.is_complex else start)
        return {"step": _updates.new_count(), "sum": total}

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            state.update(self._initial_state(param))
        done = state["step"].item()
        lr = float(group["lr"]) / (1 + done * float(group["lr_decay"]))

        grad = _updates.gradient(param, group["maximize"], group["weight_decay"])
        total = as_real(state["sum"])
        total = updated(total, addcmul(total, grad, grad))
        _updates.descend_over_root(as_real(param), grad, total, lr, float(group["eps"]))
        _updates.set_count(state["step"], done + 1)
