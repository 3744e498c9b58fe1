"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from rushlight.optim._schedules.base import LRScheduler
from rushlight.optim._schedules.plateau import ReduceLROnPlateau
from rushlight.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def _adopt(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        for position, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"schedulers[{position}] is not a scheduler")
            if isinstance(scheduler, ReduceLROnPlateau):
                name = type(self).__name__
                raise ValueError(f"{name} has no metric to give to ReduceLROnPlateau")
            if scheduler.optimizer is not optimizer:
                raise ValueError(f"schedulers[{position}] belongs to another optimizer")
        self.optimizer, self._schedulers = optimizer, schedulers

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"]):
            scheduler.load_state_dict(state)

    def _undo_initial_steps(self) -> None:
        for scheduler in self._schedulers:
            if isinstance(scheduler, _Combined):
                scheduler._undo_initial_steps()
            else:
                scheduler.last_epoch -= 1


class SequentialLR(_Combined):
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
        self._adopt(optimizer, schedulers)
        self._milestones = milestones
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


class ChainedScheduler(_Combined):
    """Steps several schedulers every epoch, each acting on the rate that the last one left."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        if not schedulers:
            raise ValueError("ChainedScheduler needs at least one scheduler")
        self._adopt(optimizer or schedulers[0].optimizer, schedulers)
        self._last_lr = self._current()

    def step(self) -> None:  # type: ignore[override]
        """Set the rates of the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._current()
