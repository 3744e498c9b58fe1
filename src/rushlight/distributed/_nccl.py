"""The collectives of ``_mpi`` for CUDA tensors, by NCCL. They are queued on the GPU's stream."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._backends.cuda import driver, memory
from rushlight._core import devices, dtypes
from rushlight._core.graph import Value
from rushlight._core.layout import packed
from rushlight._runtime import barrier, observers
from rushlight._tensor.tensor import Tensor, on_value
from rushlight.distributed._mpi import ReduceOp
from rushlight.distributed._work import Step

# The numbers are those of ``nccl.h``.
TYPES = {dtypes.int8: 0, dtypes.uint8: 1, dtypes.int32: 2, dtypes.int64: 4, dtypes.float16: 6}
TYPES |= {dtypes.float32: 7, dtypes.float64: 8, dtypes.bfloat16: 9}
OPS = {ReduceOp.SUM: 0, ReduceOp.PRODUCT: 1, ReduceOp.MAX: 2, ReduceOp.MIN: 3}
_BYTES = TYPES[dtypes.uint8]


def library() -> Any:
    nccl = importlib.import_module("cupy.cuda.nccl")
    if not hasattr(nccl, "NcclCommunicator"):
        raise RuntimeError("the nccl backend needs NCCL: pip install 'rushlight[nccl]'")
    return nccl


class Transport:
    def __init__(self, comm: Any, device: devices.device) -> None:
        """The ranks meet through MPI's ``comm``."""
        self.device, self._size = device, comm.size
        name = comm.bcast(None if comm.rank else library().get_unique_id())
        driver.gpu(device)
        self._nccl = library().NcclCommunicator(comm.size, name, comm.rank)

    def all_reduce(self, x: Tensor, op: ReduceOp) -> Step:
        return self._run(self._nccl.allReduce, x, x.numel(), x.numel(), TYPES[x.dtype], OPS[op])

    def reduce_scatter(self, x: Tensor, op: ReduceOp) -> Step:
        count = x.numel() // self._size
        return self._run(self._nccl.reduceScatter, x, count, count, TYPES[x.dtype], OPS[op])

    def broadcast(self, x: Tensor, root: int) -> Step:
        return self._run(self._nccl.broadcast, x, x.numel(), x.nbytes, _BYTES, root)

    def all_gather(self, x: Tensor) -> Step:
        return self._run(self._nccl.allGather, x, self._size * x.numel(), x.nbytes, _BYTES)

    def exchange(self, x: Tensor, sent: Sequence[int], received: Sequence[int]) -> Step:
        def grouped(source: int, target: int, stream: int) -> None:
            library().groupStart()
            for move, start, counts in (
                (self._nccl.send, source, sent),
                (self._nccl.recv, target, received),
            ):
                sizes = [count * x.dtype.itemsize for count in counts]
                for rank, address in zip(range(self._size), itertools.accumulate([start, *sizes])):
                    if sizes[rank]:
                        move(address, sizes[rank], _BYTES, rank, stream)
            library().groupEnd()

        return self._run(grouped, x, sum(received))

    def _run(self, call: Callable[..., None], x: Tensor, count: int, *arguments: Any) -> Step:
        x = x.contiguous()
        source, result = x._storage.value, Value(packed(x.device, x.dtype, (count,)), None)
        barrier.compute(source, observers.READ)
        with barrier.lock:
            gpu = driver.gpu(x.device)
            start = memory.uploaded(source, gpu).ptr + x._layout.offset * x.dtype.itemsize
            result.resident = gpu.allocate(result.layout.nbytes)
            call(start, result.resident.ptr, *arguments, gpu.stream.ptr)
        return Step(None, lambda: on_value(result))
