"""What every schedule shares."""

from __future__ import annotations

import types
import warnings
from collections.abc import Callable
from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.optim.optimizer import Optimizer

Rates = list[Any]  # For each parameter group, a number or a one-element tensor.


class LRScheduler:
    """The base of every schedule. A subclass defines ``get_lr``.

    Making a scheduler sets the rates of its first epoch. To resume, load a state dict, or pass
    the last finished epoch as ``last_epoch``. Attribute names are the keys of saved state.
    """

    _is_initial = False  # Whether this is the step that a new scheduler takes by itself.
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for position, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _copied(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param_groups[{position}] has no 'initial_lr', which last_epoch={last_epoch} "
                    "needs; load the optimizer's state first"
                )
        self.base_lrs = self._current("initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def get_lr(self) -> Rates:
        """Compute the rates for ``last_epoch``. ``step`` calls this; users want ``get_last_lr``."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def get_last_lr(self) -> Rates:
        """Return the rates that the latest step set."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of the next epoch, or of ``epoch``. Call it after ``optimizer.step``."""
        if self._step_count == 1 and not self.optimizer._has_stepped:
            warnings.warn(
                "lr_scheduler.step() was called before optimizer.step(), "
                "so the schedule's first rate is never used",
                stacklevel=2,
            )
        self._step_count += 1
        self._move_to(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the schedule's position. The rates themselves are the optimizer's state."""
        vars(self).update(state_dict)

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _move_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True  # Subclasses written for PyTorch look at this.
        try:
            rates = self.get_lr() if epoch is None else self._get_closed_form_lr()
        finally:
            self._get_lr_called_within_step = False
        self._set_rates(rates)

    def _get_closed_form_lr(self) -> Rates:
        """Compute the rates for ``last_epoch`` without the previous epoch's."""
        return self.get_lr()

    def _set_rates(self, rates: Rates) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr = self._current()

    def _current(self, option: str = "lr") -> Rates:
        return [_copied(group[option]) for group in self.optimizer.param_groups]


def checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
    return optimizer


def _copied(rate: Any) -> Any:
    """A rate that is a tensor is changed in place, so a record of it must be a copy."""
    return rate.clone() if isinstance(rate, Tensor) else rate


def scaled(rates: Rates, factor: float) -> Rates:
    return [rate * factor for rate in rates]


def for_each_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    count = len(checked(optimizer).param_groups)
    if not isinstance(given, (list, tuple)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} entries for {count} parameter groups")
    return list(given)


def attributes_of(function: Callable[..., Any] | None) -> dict[str, Any] | None:
    """Return what a state dict keeps of a user's callable: an object's attributes, and no code."""
    if isinstance(function, types.FunctionType) or not hasattr(function, "__dict__"):
        return None
    return dict(vars(function))
