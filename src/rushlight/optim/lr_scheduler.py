"""Schedules that change an optimizer's learning rates. They are Python arithmetic alone.

Most derive each rate from the group's current one, so that several can act on one optimizer.
"""

from __future__ import annotations

import bisect
import math
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, SupportsFloat

from rushlight._tensor.tensor import Tensor
from rushlight.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_Rates = list[Any]  # For each parameter group, a number or a one-element tensor.


class LRScheduler:
    """The base of every schedule. A subclass defines ``get_lr``.

    Making a scheduler sets the rates of its first epoch. To resume, load a state dict, or pass
    the last finished epoch as ``last_epoch``. Attribute names are the keys of saved state.
    """

    _is_initial = False  # Whether this is the step that a new scheduler takes by itself.
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = _checked(optimizer)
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

    def get_lr(self) -> _Rates:
        """Compute the rates for ``last_epoch``. ``step`` calls this; users want ``get_last_lr``."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def get_last_lr(self) -> _Rates:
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

    def _get_closed_form_lr(self) -> _Rates:
        """Compute the rates for ``last_epoch`` without the previous epoch's."""
        return self.get_lr()

    def _set_rates(self, rates: _Rates) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr = self._current()

    def _current(self, option: str = "lr") -> _Rates:
        return [_copied(group[option]) for group in self.optimizer.param_groups]


_LRScheduler = LRScheduler  # The older name, which many programs subclass.


def _checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
    return optimizer


def _copied(rate: Any) -> Any:
    """A rate that is a tensor is changed in place, so a record of it must be a copy."""
    return rate.clone() if isinstance(rate, Tensor) else rate


def _scaled(rates: _Rates, factor: float) -> _Rates:
    return [rate * factor for rate in rates]


def _for_each_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    count = len(_checked(optimizer).param_groups)
    if not isinstance(given, (list, tuple)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} entries for {count} parameter groups")
    return list(given)


class LambdaLR(LRScheduler):
    """The initial rate times ``lr_lambda(epoch)``. Each group may have its own function."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _for_each_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        return [
            base * scale(self.last_epoch) for base, scale in zip(self.base_lrs, self.lr_lambdas)
        ]

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with the attributes of callable objects but no functions."""
        attributes = [
            None if isinstance(each, types.FunctionType) else dict(vars(each))
            for each in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for each, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if attributes is not None:
                vars(each).update(attributes)


class StepLR(LRScheduler):
    """Multiplies the rate by ``gamma`` once in ``step_size`` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        due = self.last_epoch != 0 and self.last_epoch % self.step_size == 0
        return _scaled(self._current(), self.gamma if due else 1)

    def _get_closed_form_lr(self) -> _Rates:
        return _scaled(self.base_lrs, self.gamma ** (self.last_epoch // self.step_size))


class MultiStepLR(LRScheduler):
    """Multiplies the rate by ``gamma`` at each of the epochs in ``milestones``."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        due = self.milestones.get(self.last_epoch)
        return _scaled(self._current(), self.gamma**due if due else 1)

    def _get_closed_form_lr(self) -> _Rates:
        passed = sum(count for at, count in self.milestones.items() if at <= self.last_epoch)
        return _scaled(self.base_lrs, self.gamma**passed)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by ``gamma`` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        return _scaled(self._current(), 1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> _Rates:
        return _scaled(self.base_lrs, self.gamma**self.last_epoch)


class ConstantLR(LRScheduler):
    """Scales the rate by ``factor`` for the first ``total_iters`` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be from 0 to 1, not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        if self.last_epoch == 0:
            return _scaled(self._current(), self.factor)
        return _scaled(
            self._current(), 1 / self.factor if self.last_epoch == self.total_iters else 1
        )

    def _get_closed_form_lr(self) -> _Rates:
        return _scaled(self.base_lrs, self.factor if self.last_epoch < self.total_iters else 1)


class LinearLR(LRScheduler):
    """Scales the rate by a factor that moves in equal steps over ``total_iters`` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < start_factor <= 1:
            raise ValueError(f"start_factor must be above 0 and at most 1, not {start_factor}")
        if not 0 <= end_factor <= 1:
            raise ValueError(f"end_factor must be from 0 to 1, not {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        epoch = self.last_epoch
        if epoch == 0:
            return _scaled(self._current(), self.start_factor)
        if self._is_initial or epoch > self.total_iters:
            return self._current()
        return _scaled(self._current(), self._factor(epoch) / self._factor(epoch - 1))

    def _get_closed_form_lr(self) -> _Rates:
        return _scaled(self.base_lrs, self._factor(self.last_epoch))

    def _factor(self, epoch: int) -> float:
        done = min(epoch, self.total_iters) / self.total_iters
        return (1 - done) * self.start_factor + done * self.end_factor


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine down to ``eta_min`` in ``T_max`` epochs, and then back up."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> _Rates:
        epoch, floor = self.last_epoch, self.eta_min
        if self._is_initial:
            return self._current()
        if self._step_count == 1 and epoch > 0:
            return self._get_closed_form_lr()
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # At the floor, no ratio can lift it.
            rises = [(base - floor) * self._height(epoch) for base in self.base_lrs]
            return [rate + rise for rate, rise in zip(self._current(), rises)]
        ratio = self._height(epoch) / self._height(epoch - 1)
        return [floor + ratio * (rate - floor) for rate in self._current()]

    def _get_closed_form_lr(self) -> _Rates:
        height = self._height(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2


class SequentialLR(LRScheduler):
    """Runs schedulers in turn. Each starts from its own epoch 0 at one of the ``milestones``."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(schedulers) != len(milestones) + 1:
            raise ValueError(
                "SequentialLR needs one more scheduler than milestones, "
                f"but got {len(schedulers)} and {len(milestones)}"
            )
        for position, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"schedulers[{position}] is not a scheduler")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError("SequentialLR has no metric to give to ReduceLROnPlateau")
            if scheduler.optimizer is not optimizer:
                raise ValueError(f"schedulers[{position}] belongs to another optimizer")
        self.optimizer, self._schedulers, self._milestones = optimizer, schedulers, milestones
        self.last_epoch = last_epoch + 1
        # Each scheduler took a step when it was made, and only the first one's should count.
        self._set_rates(self._current("initial_lr"))
        self._undo_initial_steps()
        first = schedulers[bisect.bisect_right(milestones, 0)]
        first._initial_step()
        self._last_lr = first.get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        """Set the rates of the next epoch."""
        self.last_epoch += 1
        turn = bisect.bisect_right(self._milestones, self.last_epoch)
        scheduler = self._schedulers[turn]
        if turn and self._milestones[turn - 1] == self.last_epoch:
            scheduler._move_to(0)
        else:
            scheduler.step()
        self._last_lr = scheduler.get_last_lr()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"]):
            scheduler.load_state_dict(state)

    def _undo_initial_steps(self) -> None:
        for scheduler in self._schedulers:
            if isinstance(scheduler, SequentialLR):
                scheduler._undo_initial_steps()
            else:
                scheduler.last_epoch -= 1


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by ``factor`` once a metric has stalled for over ``patience`` epochs.

    To improve is to beat the best value by ``threshold``, relative or absolute. The ``cooldown``
    epochs after a reduction do not count, and a reduction of at most ``eps`` is not made.
    """

    _WORST: ClassVar[dict[str, float]] = {"min": math.inf, "max": -math.inf}

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be below 1, not {factor}")
        if mode not in self._WORST:
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"threshold_mode must be 'rel' or 'abs', not {threshold_mode!r}")
        self.optimizer = _checked(optimizer)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.min_lrs = _for_each_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.best = self.mode_worse = self._WORST[mode]
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._current()

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of one epoch's metric, and reduce the rates if it is time."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._set_rates(self._reduced())
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._current()

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduced(self) -> _Rates:
        rates = [float(rate) for rate in self._current()]
        if len(self.min_lrs) != len(rates):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"the optimizer now has {len(rates)} parameter groups; "
                    "give this scheduler's min_lrs an entry for each"
                )
            self.min_lrs = [self.default_min_lr] * len(rates)
        lowered = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
        return [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
