"""Resilient backpropagation."""

from __future__ import annotations

from rushlight._core import prims
from rushlight._core.prims import Array
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._ops.factories import full_like, zeros_like
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter, as_real, updated
from rushlight.optim.optimizer import ParamsT

__all__ = ["Rprop"]


@pointwise(FLOATS)
def _rprop_size(
    size: Array, grad: Array, previous: Array, *, down: Array, up: Array, low: Array, high: Array
) -> Array:
    agreement = grad * previous
    size = prims.where(agreement > 0, size * up, prims.where(agreement < 0, size * down, size))
    return prims.minimum(prims.maximum(size, low), high)


@pointwise(FLOATS)
def _unless_reversed(grad: Array, previous: Array) -> Array:
    return prims.where(grad * previous < 0, prims.constant(grad, 0), grad)


@pointwise(FLOATS)
def _rprop(param: Array, grad: Array, size: Array) -> Array:
    return prims.where(grad > 0, param - size, prims.where(grad < 0, param + size, param))


class Rprop(PerParameter):
    """Uses the gradient's sign alone. An element's step grows while that sign stays the same."""

    _implied_options = PerParameter._implied_options | {"capturable": False}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        _updates.check_not_negative(lr=lr)
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be a factor between 0 and 1 and one above 1, not {etas}")
        defaults = {
            "lr": lr,
            "etas": etas,
            "step_sizes": step_sizes,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        state = self.state[param]
        if not state:
            lr = float(group["lr"])
            state.update(step=_updates.new_count(), prev=zeros_like(param))
            state["step_size"] = full_like(param, complex(lr, lr) if param.dtype.is_complex else lr)
        count = state["step"].item() + 1
        down, up, low, high = map(float, (*group["etas"], *group["step_sizes"]))

        grad = _updates.gradient(param, group["maximize"], 0)
        previous, size, target = as_real(state["prev"]), as_real(state["step_size"]), as_real(param)
        size = updated(
            size, _rprop_size(size, grad, previous, down=down, up=up, low=low, high=high)
        )
        grad = updated(previous, _unless_reversed(grad, previous))
        store(target, _rprop(target, grad, size))
        _updates.set_count(state["step"], count)
