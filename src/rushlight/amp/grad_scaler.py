"""Scale a loss up, so that small half-precision gradients do not round to zero."""

from __future__ import annotations

import enum
import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._backends.cuda import driver
from rushlight._tensor.tensor import Tensor

__all__ = ["GradScaler", "OptState"]


class OptState(enum.Enum):
    """How far an optimizer has got since the last ``update``."""

    READY = 0
    UNSCALED = 1
    STEPPED = 2


def _single(number: float) -> float:
    """Round to float32, in which PyTorch keeps the scale."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


class GradScaler:
    """Scales losses, unscales gradients, and skips a step whose gradients are not finite.

    The scale shrinks by ``backoff_factor`` after a skipped step, and grows by ``growth_factor``
    after ``growth_interval`` good ones in a row. When disabled, it only passes calls on.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not driver.probe()[0]:
            warnings.warn("GradScaler is disabled, because CUDA is not available", stacklevel=2)
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError(
                "GradScaler: backoff_factor must be below 1 and growth_factor above it, got "
                f"{backoff_factor} and {growth_factor}"
            )
        self._enabled = enabled
        self._scale = init_scale
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        self._growth_tracker = 0  # Good steps in a row.
        self._has_scaled = False
        # By the id of each optimizer, since the last update.
        self._stages: dict[int, OptState] = {}
        self._all_finite: dict[int, Tensor] = {}

    def scale(self, outputs: Any) -> Any:
        """Return a tensor, or each of an iterable of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            self._scale, self._has_scaled = _single(self._scale), True
            return outputs * rl.tensor(self._scale, dtype=rl.float32, device=outputs.device)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"scale: expected tensors, not {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale, as is needed before clipping them."""
        if not self._enabled:
            return
        self._check_has_scaled("unscale_")
        if (stage := self._stages.get(id(optimizer))) is not None:
            earlier = "step" if stage is OptState.STEPPED else "unscale_"
            raise RuntimeError(f"unscale_: {earlier}() has been called since the last update()")
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        grads = [each.grad for each in parameters if each.grad is not None]
        if any(grad.dtype is rl.float16 for grad in grads):
            raise ValueError("unscale_: float16 gradients would underflow; keep weights in float32")
        inverse = _single(1 / self._scale) if self._scale else math.inf
        with rl.no_grad():
            if grads:
                checks = [grad.isfinite().all().to(grads[0].device) for grad in grads]
                self._all_finite[id(optimizer)] = rl.stack(checks).all()
            for grad in grads:
                grad.mul_(inverse)
        self._stages[id(optimizer)] = OptState.UNSCALED

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale if that is still to do, and step unless a gradient is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("step: an enabled GradScaler cannot take a closure")
        self._check_has_scaled("step")
        if self._stages.get(id(optimizer)) is OptState.STEPPED:
            raise RuntimeError("step() has already been called since the last update()")
        if id(optimizer) not in self._stages:
            self.unscale_(optimizer)
        if id(optimizer) not in self._all_finite:
            raise AssertionError("step: none of this optimizer's parameters has a gradient")
        result = optimizer.step(*args, **kwargs) if self._all_finite[id(optimizer)] else None
        self._stages[id(optimizer)] = OptState.STEPPED
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End an iteration: adjust the scale by how its steps went, or set it to ``new_scale``."""
        if not self._enabled:
            return
        self._check_has_scaled("update")
        if new_scale is not None:
            self._scale = _single(float(new_scale))
        elif not self._all_finite:
            raise AssertionError("update: no gradients have been checked; call step() first")
        elif not all(self._all_finite.values()):
            self._scale, self._growth_tracker = _single(self._scale * self._backoff_factor), 0
        elif self._growth_tracker + 1 == self._growth_interval:
            grown = _single(self._scale * self._growth_factor)
            self._scale, self._growth_tracker = grown if math.isfinite(grown) else self._scale, 0
        else:
            self._growth_tracker += 1
        self._stages, self._all_finite = {}, {}

    def _check_has_scaled(self, name: str) -> None:
        if not self._has_scaled:
            raise AssertionError(f"{name}: no loss has been scaled yet; call scale(loss) first")

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """Return the scale and its schedule, or nothing if disabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._growth_tracker,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what ``state_dict`` returned. A disabled scaler ignores it."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("load_state_dict: the state is empty, as a disabled scaler's is")
        for key in self.state_dict():
            setattr(self, "_" + key.lstrip("_"), state_dict[key])
