"""Schedules that follow one curve, or the user's function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.optim._schedules.base import (
    LRScheduler,
    Rates,
    attributes_of,
    for_each_group,
    scaled,
)
from rushlight.optim.optimizer import Optimizer


class _ByFunctions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = for_each_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the state, with the attributes of callable objects but no functions."""
        return super().state_dict() | {"lr_lambdas": [attributes_of(x) for x in self.lr_lambdas]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for each, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if attributes is not None:
                vars(each).update(attributes)


class LambdaLR(_ByFunctions):
    """The initial rate times ``lr_lambda(epoch)``. Each group may have its own function."""

    def get_lr(self) -> Rates:
        return [
            base * scale(self.last_epoch) for base, scale in zip(self.base_lrs, self.lr_lambdas)
        ]


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by ``lr_lambda(epoch)`` every epoch."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, lr_lambda, last_epoch)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda must be a function or a list of them, not {lr_lambda!r}")

    def get_lr(self) -> Rates:
        rates = self._current()
        if self._is_initial:
            return rates
        return [rate * scale(self.last_epoch) for rate, scale in zip(rates, self.lr_lambdas)]


class StepLR(LRScheduler):
    """Multiplies the rate by ``gamma`` once in ``step_size`` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        due = self.last_epoch != 0 and self.last_epoch % self.step_size == 0
        return scaled(self._current(), self.gamma if due else 1)

    def _get_closed_form_lr(self) -> Rates:
        return scaled(self.base_lrs, self.gamma ** (self.last_epoch // self.step_size))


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

    def get_lr(self) -> Rates:
        due = self.milestones.get(self.last_epoch)
        return scaled(self._current(), self.gamma**due if due else 1)

    def _get_closed_form_lr(self) -> Rates:
        passed = sum(count for at, count in self.milestones.items() if at <= self.last_epoch)
        return scaled(self.base_lrs, self.gamma**passed)


class ExponentialLR(LRScheduler):
    """Multiplies the rate by ``gamma`` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        return scaled(self._current(), 1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> Rates:
        return scaled(self.base_lrs, self.gamma**self.last_epoch)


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

    def get_lr(self) -> Rates:
        if self.last_epoch == 0:
            return scaled(self._current(), self.factor)
        return scaled(
            self._current(), 1 / self.factor if self.last_epoch == self.total_iters else 1
        )

    def _get_closed_form_lr(self) -> Rates:
        return scaled(self.base_lrs, self.factor if self.last_epoch < self.total_iters else 1)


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

    def get_lr(self) -> Rates:
        epoch = self.last_epoch
        if epoch == 0:
            return scaled(self._current(), self.start_factor)
        if self._is_initial or epoch > self.total_iters:
            return self._current()
        return scaled(self._current(), self._factor(epoch) / self._factor(epoch - 1))

    def _get_closed_form_lr(self) -> Rates:
        return scaled(self.base_lrs, self._factor(self.last_epoch))

    def _factor(self, epoch: int) -> float:
        done = min(epoch, self.total_iters) / self.total_iters
        return (1 - done) * self.start_factor + done * self.end_factor


class PolynomialLR(LRScheduler):
    """Scales the rate by the share of ``total_iters`` that is left, raised to ``power``."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        epoch = self.last_epoch
        if self._is_initial or epoch > self.total_iters:
            return self._current()
        return scaled(self._current(), (self._left(epoch) / self._left(epoch - 1)) ** self.power)

    def _get_closed_form_lr(self) -> Rates:
        return scaled(self.base_lrs, self._left(self.last_epoch) ** self.power)

    def _left(self, epoch: int) -> float:
        return 1 - min(epoch, self.total_iters) / self.total_iters
