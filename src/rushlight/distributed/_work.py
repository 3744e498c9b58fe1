"""An operation that has been started, and whose result is written when it is waited for."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._ops.copies import cat
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.distributed import _job


class Step(NamedTuple):
    request: Any  # MPI's, or None if a GPU's stream has the work.
    result: Callable[[], Any]
    status: Any = None
    keeps: Any = None  # What the request reads.


unfinished: dict[Work, None] = {}


class Work:
    """What ``async_op=True``, ``isend`` and ``irecv`` return."""

    def __init__(self, turn: _job.Turn, steps: Sequence[Step]) -> None:
        self._turn, self._steps = turn, list(steps)
        self._outcome: Any = None
        unfinished[self] = None

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        """Return once the results are in their tensors."""
        turn = self._turn._replace(timeout=timeout.total_seconds()) if timeout else self._turn
        while self._steps:
            if (step := self._steps[0]).request:
                _job.wait(step.request, turn, step.status)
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


def flat(tensor: Tensor) -> Tensor:
    """Return a tensor's elements as they are now, without history or names."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, not {type(tensor).__name__}")
    with naming.ignored(True):
        return tensor.detach().rename(None).reshape(-1)


def end_to_end(tensors: Sequence[Tensor]) -> Tensor:
    return cat([*map(flat, tensors)])


def write(targets: Sequence[Tensor], elements: Tensor) -> None:
    """Share elements out among tensors. As in PyTorch, autograd does not see this."""
    for target, part in zip(targets, elements.split([each.numel() for each in targets])):
        target.data.copy_(part.view(target.shape))
