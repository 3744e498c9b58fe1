"""An operation that has been started, and whose result is written when it is waited for."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._ranks import job


class Step(NamedTuple):
    request: Any  # MPI's, or None if a GPU's stream has the work.
    result: Callable[[], Any]
    status: Any = None
    keeps: Any = None  # What the request reads.


unfinished: dict[Work, None] = {}


class Work:
    """What ``async_op=True``, ``isend`` and ``irecv`` return."""

    def __init__(self, turn: job.Turn, steps: Sequence[Step]) -> None:
        self._turn, self._steps = turn, list(steps)
        self._outcome: Any = None
        unfinished[self] = None

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        """Return once the results are in their tensors."""
        turn = self._turn._replace(timeout=timeout.total_seconds()) if timeout else self._turn
        while self._steps:
            if (step := self._steps[0]).request:
                job.wait(step.request, turn, step.status)
            self._finish_step()
        return True

    def is_completed(self) -> bool:
        """Return whether the results are in their tensors, without waiting."""
        while self._steps:
            if (step := self._steps[0]).request and not step.request.Test(step.status):
                return False
            self._finish_step()
        return True

    def _finish_step(self) -> None:
        if len(self._steps) == 1:
            unfinished.pop(self, None)
        self._outcome = self._steps[0].result()
        del self._steps[0]
