"""The collectives that all others are made of, by MPI. Each takes a vector, and gives a new one.

A tensor is read at the call, which runs its pending work. So collectives keep the program's order.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._ranks.job import mpi
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor
from rushlight.distributed._work import Step


class ReduceOp(enum.Enum):
    """How a reduction combines the ranks' elements."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


def held(x: Tensor) -> tuple[np.ndarray, Tensor]:
    """Return a tensor's elements, and a clone that keeps them unchanged for as long as it lives."""
    clone = x.clone().cpu()
    return np.ascontiguousarray(clone._storage.read(clone._layout)), clone


def _step(request: Any, result: np.ndarray, *sources: Any) -> Step:
    return Step(request, lambda: host.adopt(result), keeps=sources)


class Transport:
    def __init__(self, comm: Any) -> None:
        self.comm = comm

    def all_reduce(self, x: Tensor, op: ReduceOp) -> Step:
        return self._reduce(self.comm.Iallreduce, x, op, x.numel())

    def reduce_scatter(self, x: Tensor, op: ReduceOp) -> Step:
        return self._reduce(self.comm.Ireduce_scatter_block, x, op, x.numel() // self.comm.size)

    def _reduce(self, start: Any, x: Tensor, op: ReduceOp, count: int) -> Step:
        given, clone = held(x.to(dtypes.widened(x.dtype)))  # MPI has no half types.
        result = np.empty(count, given.dtype)
        request = start(
            given, result, getattr(mpi(), "PROD" if op is ReduceOp.PRODUCT else op.name)
        )
        return _step(request, result, given, clone)

    def broadcast(self, x: Tensor, root: int) -> Step:
        is_root = self.comm.rank == root
        array = held(x)[0].copy() if is_root else np.empty(x.numel(), x.dtype._numpy)
        return _step(self.comm.Ibcast(array.view(np.uint8), root), array)

    def all_gather(self, x: Tensor) -> Step:
        (given, clone), result = held(x), np.empty(self.comm.size * x.numel(), x.dtype._numpy)
        request = self.comm.Iallgather(given.view(np.uint8), result.view(np.uint8))
        return _step(request, result, given, clone)

    def exchange(self, x: Tensor, sent: Sequence[int], received: Sequence[int]) -> Step:
        """Send each rank the next ``sent[rank]`` elements, and join those that come."""
        (given, clone), result = held(x), np.empty(sum(received), x.dtype._numpy)
        buffers = [
            [array.view(np.uint8), [count * array.itemsize for count in counts]]
            for array, counts in ((given, sent), (result, received))
        ]
        return _step(self.comm.Ialltoallv(*buffers), result, given, clone)
