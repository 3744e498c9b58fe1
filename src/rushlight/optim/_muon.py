"""Muon."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

from rushlight._core import dtypes
from rushlight._ops.arithmetic import lerp
from rushlight._tensor.tensor import Tensor
from rushlight.optim import _updates
from rushlight.optim._updates import Group, PerParameter
from rushlight.optim.optimizer import ParamsT

_MOST_STEPS = 99
# How the rate grows with a matrix's rows and columns, for each ``adjust_lr_fn``.
_ADJUSTMENTS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
}


class Muon(PerParameter):
    """Steps a matrix along its momentum, made nearly orthogonal. Takes only 2-d parameters."""

    _implied_options: ClassVar[Group] = {}

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        _updates.check_not_negative(lr=lr, weight_decay=weight_decay, momentum=momentum)
        if adjust_lr_fn is not None and adjust_lr_fn not in _ADJUSTMENTS:
            raise ValueError(f"adjust_lr_fn must be in {list(_ADJUSTMENTS)}, not {adjust_lr_fn!r}")
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)
        for group in self.param_groups:
            for param in group["params"]:
                _check_matrix(param)

    def _update_parameter(self, param: Tensor, group: Group) -> None:
        _check_matrix(param)
        if param.dtype.is_complex:
            raise RuntimeError("Muon does not support complex parameters")
        if len(group["ns_coefficients"]) != 3 or group["ns_steps"] > _MOST_STEPS:
            raise ValueError(f"Muon needs three ns_coefficients and at most {_MOST_STEPS} ns_steps")
        state = self.state[param]
        if "momentum_buffer" not in state:
            state["momentum_buffer"] = param.new_zeros(param.shape)
        lr, momentum = float(group["lr"]), float(group["momentum"])

        grad = _updates.gradient(param, False, 0)
        mean = _updates.mean(state["momentum_buffer"], grad, momentum)
        move = _orthogonalized(lerp(grad, mean, momentum) if group["nesterov"] else mean, group)
        adjustment = _ADJUSTMENTS[group["adjust_lr_fn"] or "original"](*param.shape)
        shrink = 1 - lr * float(group["weight_decay"])
        _updates.descend(param, move.to(param.dtype), lr * adjustment, shrink)


def _check_matrix(param: Tensor) -> None:
    if param.ndim != 2:
        raise ValueError(f"Muon takes only 2-d parameters, not one of sizes {list(param.shape)}")


def _orthogonalized(matrix: Tensor, group: Group) -> Tensor:
    """Push each singular value towards 1, by repeating an odd quintic in bfloat16."""
    linear, cubic, quintic = map(float, group["ns_coefficients"])
    tall = matrix.shape[0] > matrix.shape[1]  # The smaller of the two Gram matrices will do.
    wide = (matrix.T if tall else matrix).to(dtypes.bfloat16)
    wide = wide / wide.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = wide @ wide.T
        wide = wide.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide.T if tall else wide
