"""What the built-in optimizers share.

Each updates one parameter at a time, with one formula for each tensor that it changes. Scalar
arithmetic is done in Python floats, which reach the formulas as operands: neither a new learning
rate nor a new step count changes the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from rushlight._core import dtypes, interception, prims
from rushlight._core.prims import Array
from rushlight._ops.arithmetic import lerp
from rushlight._ops.complex_numbers import view_as_real
from rushlight._ops.elementwise import FLOATS, pointwise
from rushlight._runtime import barrier
from rushlight._tensor import host, naming
from rushlight._tensor.tensor import Tensor
from rushlight._tensor.writes import store
from rushlight.autograd.grad_mode import enable_grad, no_grad
from rushlight.optim.optimizer import Optimizer, ParamsT

Group = dict[str, Any]


class PerParameter(Optimizer):
    """An optimizer whose update of a parameter does not involve the others."""

    # Options that a checkpoint from an older PyTorch may lack, and what their absence meant.
    _implied_options: ClassVar[Group] = {
        "maximize": False,
        "foreach": None,
        "differentiable": False,
    }
    # State that is one number in a host tensor, and was a plain number in older checkpoints.
    _scalar_state: ClassVar[tuple[str, ...]] = ("step",)

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        if defaults.get("fused") and defaults["foreach"]:
            raise RuntimeError("fused and foreach cannot both be True")
        _refuse_differentiable(defaults)
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient, and return what ``closure`` returns."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
            barrier.settle_checks()
        # While any tensor has names, there is an interceptor.
        update = self._update_as_a_whole if interception.ops.active else self._update_parameter
        with no_grad():
            for group in self.param_groups:
                _refuse_differentiable(group)
                for param in group["params"]:
                    if param.grad is not None:
                        update(param, group)
        return loss

    def _update_as_a_whole(self, param: Tensor, group: Group) -> None:
        """Names play no part in an update, and the state then takes the parameter's."""
        with naming.ignored():
            self._update_parameter(param, group)
        for each in self.state.get(param, {}).values():
            if isinstance(each, Tensor) and each._names != param._names and each.ndim == param.ndim:
                naming.set_names(each, param._names)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        raise NotImplementedError

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            for name, value in self._implied_options.items():
                group.setdefault(name, value)
            for param in group["params"]:
                own = self.state.get(param, {})
                for name in self._scalar_state:
                    if name in own and not isinstance(own[name], Tensor):
                        own[name] = new_count(own[name])


def _refuse_differentiable(group: Group) -> None:
    if group.get("differentiable"):
        raise NotImplementedError("differentiable=True is not supported: step() has no gradient")


def check_not_negative(**options: float | Tensor) -> None:
    for name, value in options.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"{name} must be a number or a tensor with one element")
        if not float(value) >= 0:
            raise ValueError(f"{name} must be at least 0, not {float(value)}")


def check_betas(betas: Sequence[float | Tensor]) -> None:
    if len(betas) != 2 or not all(0 <= float(beta) < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers, each at least 0 and below 1, not {betas}")


def new_count(count: float = 0) -> Tensor:
    """Return a tensor for ``state["step"]`` or the like, which stays in host memory."""
    wide = dtypes.get_default_dtype() is dtypes.float64
    return host.adopt(np.array(count, np.float64 if wide else np.float32))


def set_count(step: Tensor, count: float) -> None:
    """Change ``state["step"]`` in place. A whole, known source is taken over, not recorded."""
    store(step, host.adopt(np.array(count, step.dtype._numpy)))


def as_real(tensor: Tensor) -> Tensor:
    """The two parts of a complex number are optimized as separate real ones."""
    return view_as_real(tensor) if tensor._layout.dtype.is_complex else tensor


@pointwise(FLOATS)
def _with_weight_decay(grad: Array, param: Array, *, weight_decay: Array) -> Array:
    return grad + weight_decay * param


def gradient(param: Tensor, maximize: bool, weight_decay: float) -> Tensor:
    """Return the gradient of what is to be minimized, an L2 penalty included."""
    assert param._grad is not None
    grad = -as_real(param._grad) if maximize else as_real(param._grad)
    if weight_decay == 0:
        return grad
    return _with_weight_decay(grad, as_real(param), weight_decay=float(weight_decay))


def gradient_and_shrink(param: Tensor, group: Group) -> tuple[Tensor, float]:
    """Return the gradient and a factor for the parameter. Weight decay is in one or the other."""
    decay = float(group["weight_decay"])
    if group["decoupled_weight_decay"]:
        return gradient(param, group["maximize"], 0), 1 - float(group["lr"]) * decay
    return gradient(param, group["maximize"], decay), 1.0


def mean(average: Tensor, latest: Tensor, keep: float) -> Tensor:
    """Move a running average towards ``latest``, in place. Return its new value."""
    return updated(average, lerp(average, latest, 1 - keep))


@pointwise(FLOATS)
def _mean_square(average: Array, grad: Array, *, keep: Array, weight: Array) -> Array:
    return average * keep + weight * grad * grad


def mean_square(average: Tensor, grad: Tensor, keep: float) -> Tensor:
    """Move a running average of squares towards ``grad ** 2``, in place. Return its new value."""
    return updated(average, _mean_square(average, grad, keep=keep, weight=1 - keep))


def updated(target: Tensor, result: Tensor) -> Tensor:
    """Store ``result`` in ``target``, and return it for the next formula to read."""
    store(target, result)
    return result


@pointwise(FLOATS)
def _descend(param: Array, direction: Array, *, lr: Array, shrink: Array) -> Array:
    return param * shrink - lr * direction


def descend(param: Tensor, direction: Tensor, lr: float, shrink: float = 1.0) -> Tensor:
    """Scale ``param`` by ``shrink`` and step against ``direction``, in place. Return the result."""
    return updated(param, _descend(param, direction, lr=lr, shrink=shrink))


@pointwise(FLOATS)
def _descend_over_root(
    param: Array, grad: Array, squares: Array, *, lr: Array, eps: Array
) -> Array:
    return param - lr * grad / (prims.sqrt(squares) + eps)


def descend_over_root(param: Tensor, grad: Tensor, squares: Tensor, lr: float, eps: float) -> None:
    """Step against ``grad`` divided by the root of ``squares``, in place."""
    store(param, _descend_over_root(param, grad, squares, lr=lr, eps=eps))
