"""Schedules that raise the rate and lower it again, and move the momentum the other way."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from rushlight.optim._schedules.base import (
    LRScheduler,
    Rates,
    attributes_of,
    checked,
    for_each_group,
)
from rushlight.optim.optimizer import Optimizer

_Numbers = float | Sequence[float]
# For each mode of CyclicLR: what its scale depends on, and the scale for that and ``gamma``.
_MODES: dict[str, tuple[str, Callable[[float, float], float]]] = {
    "triangular": ("cycle", lambda cycle, gamma: 1.0),
    "triangular2": ("cycle", lambda cycle, gamma: 0.5 ** (cycle - 1)),
    "exp_range": ("iterations", lambda steps, gamma: gamma**steps),
}


class _WithMomentum(LRScheduler):
    def _prepare_momentum(
        self, base: _Numbers, peak: _Numbers, is_new: bool
    ) -> tuple[Rates, Rates]:
        """Return each group's bounds. A new schedule notes them in the groups."""
        optimizer = self.optimizer
        if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
            raise ValueError(
                f"{type(optimizer).__name__} has neither momentum nor betas to cycle; "
                "pass cycle_momentum=False"
            )
        self.use_beta1 = "betas" in optimizer.defaults
        bases = for_each_group("base_momentum", base, optimizer)
        peaks = for_each_group("max_momentum", peak, optimizer)
        if is_new:
            for group, low, high in zip(optimizer.param_groups, bases, peaks):
                group.update(max_momentum=high, base_momentum=low)
        return bases, peaks

    def _set_momentums(self, momentums: Iterable[float]) -> None:
        for group, momentum in zip(self.optimizer.param_groups, momentums):
            if self.use_beta1:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Moves the rate in straight lines from ``base_lr`` to ``max_lr`` and back, again and again.

    The height of each point is scaled as ``mode`` says, or by ``scale_fn`` of the cycle's number
    or, with ``scale_mode="iterations"``, of the step's. Call ``step`` after each batch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _Numbers,
        max_lr: _Numbers,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _Numbers = 0.8,
        max_momentum: _Numbers = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in _MODES:
            raise ValueError(f"without a scale_fn, mode must be in {list(_MODES)}, not {mode!r}")
        self.optimizer = checked(optimizer)
        base_lrs = for_each_group("base_lr", base_lr, optimizer)
        self.max_lrs = for_each_group("max_lr", max_lr, optimizer)
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = _MODES[mode][0] if scale_fn is None else scale_mode
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            bounds = self._prepare_momentum(base_momentum, max_momentum, last_epoch == -1)
            self.base_momentums, self.max_momentums = bounds
        if last_epoch == -1:
            self._set_rates(base_lrs)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """Return the factor on the height, for a cycle's number or a step's."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return _MODES[self.mode][1](x, self.gamma)

    def get_lr(self) -> Rates:
        finished, position = divmod(self.last_epoch, self.total_size)
        share, peak = position / self.total_size, self.step_ratio
        height = share / peak if share <= peak else (1 - share) / (1 - peak)
        height *= self.scale_fn(
            int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch
        )
        if self.cycle_momentum:
            bounds = zip(self.base_momentums, self.max_momentums)
            self._set_momentums(high - (high - low) * height for low, high in bounds)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with the attributes of a callable object but no function."""
        return super().state_dict() | {"_scale_fn_custom": attributes_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if attributes := state_dict.get("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(attributes)


class OneCycleLR(_WithMomentum):
    """Rises from ``max_lr / div_factor`` to ``max_lr``, and falls to far below where it began.

    The rise takes the share ``pct_start`` of the steps. With ``three_phase`` the fall first mirrors
    the rise. Give ``total_steps``, or ``epochs`` and ``steps_per_epoch``; step after each batch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _Numbers,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _Numbers = 0.85,
        max_momentum: _Numbers = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if not (isinstance(pct_start, float) and 0 <= pct_start <= 1):
            raise ValueError(f"pct_start must be a float from 0 to 1, not {pct_start!r}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        self.optimizer = checked(optimizer)
        if total_steps is None:
            total_steps = _count("epochs", epochs) * _count("steps_per_epoch", steps_per_epoch)
        self.total_steps = _count("total_steps", total_steps)
        self._schedule_phases = _phases(total_steps, pct_start, three_phase)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        peaks = for_each_group("max_lr", max_lr, optimizer)
        if cycle_momentum:
            self._prepare_momentum(base_momentum, max_momentum, last_epoch == -1)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        step, groups = self.last_epoch, self.optimizer.param_groups
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR has {self.total_steps} steps, but got step {step}")
        start = 0.0
        *earlier, phase = self._schedule_phases
        for each in earlier:
            if step <= each["end_step"]:
                phase = each
                break
            start = each["end_step"]
        length = phase["end_step"] - start
        left = 1 - (step - start) / length if length else 0.0
        if self._anneal_func_type == "cos":
            left = (1 - math.cos(math.pi * left)) / 2

        def between(option: str) -> Rates:
            first, last = phase[f"start_{option}"], phase[f"end_{option}"]
            return [group[last] + (group[first] - group[last]) * left for group in groups]

        if self.cycle_momentum:
            self._set_momentums(between("momentum"))
        return between("lr")


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int) or value < 1:
        raise ValueError(
            "OneCycleLR needs total_steps, or epochs and steps_per_epoch, as positive integers; "
            f"{name} is {value!r}"
        )
    return value


def _phases(total: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """Return each phase's last step, and the group options that it runs between."""
    rise = pct_start * total - 1
    corners = [(0, "initial_lr", "max_momentum"), (rise, "max_lr", "base_momentum")]
    if three_phase:
        corners.append((2 * rise, "initial_lr", "max_momentum"))
    corners.append((total - 1, "min_lr", "max_momentum"))
    return [
        {
            "end_step": step,
            "start_lr": first_lr,
            "end_lr": last_lr,
            "start_momentum": first_momentum,
            "end_momentum": last_momentum,
        }
        for (_, first_lr, first_momentum), (step, last_lr, last_momentum) in pairwise(corners)
    ]
