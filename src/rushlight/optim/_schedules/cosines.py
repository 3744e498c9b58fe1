"""Schedules that follow a cosine."""

from __future__ import annotations

import math

from rushlight.optim._schedules.base import LRScheduler, Rates
from rushlight.optim.optimizer import Optimizer


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine down to ``eta_min`` in ``T_max`` epochs, and then back up."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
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

    def _get_closed_form_lr(self) -> Rates:
        height = self._height(self.last_epoch)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down to ``eta_min``, and starts again from the top.

    The first descent takes ``T_0`` epochs, and each later one ``T_mult`` times as many as the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")
        if not isinstance(eta_min, (int, float)):
            raise ValueError(f"eta_min must be a number, not {type(eta_min).__name__}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0  # The length of the current descent.
        self.T_cur: float = last_epoch  # The position within it.
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        height = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Set the rates of the next epoch, or of ``epoch``, which may have a fraction."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            self.T_cur, self.T_i = self._locate(epoch)
        self._move_to(math.floor(epoch))

    def _locate(self, epoch: float) -> tuple[float, int]:
        """Return the position of ``epoch`` in its descent, and that descent's length."""
        if not 0 <= epoch < math.inf:
            raise ValueError(f"epoch must be at least 0 and finite, not {epoch}")
        if self.T_mult == 1:
            return epoch % self.T_0, self.T_0
        length = self.T_0
        while epoch >= length:
            epoch, length = epoch - length, length * self.T_mult
        return epoch, length
