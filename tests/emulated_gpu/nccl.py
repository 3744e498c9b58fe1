"""``cupy.cuda.nccl`` for the group of all ranks, carried by MPI."""

import ctypes
import functools

import ml_dtypes
import numpy as np

from emulated_gpu import cupy_cuda

TYPES = dict(
    enumerate(
        map(np.dtype, ["i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ml_dtypes.bfloat16])
    )
)
OPS = (np.add, np.multiply, np.maximum, np.minimum)
_sends, _receipts = [], []


def _array(address, count, kind):
    cupy_cuda.check_inside(address, nbytes := count * TYPES[kind].itemsize)
    return np.frombuffer((ctypes.c_char * nbytes).from_address(address), TYPES[kind])


def get_unique_id():
    return b"unique"


def groupStart():
    assert not _sends


def groupEnd():
    while _receipts:
        _receipts.pop()()
    while _sends:
        _sends.pop().Wait()


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self.comm, self.size, self.rank = MPI.COMM_WORLD.Dup(), ndev, rank
        assert (ndev, commId, rank) == (self.comm.size, get_unique_id(), self.comm.rank)

    def _all(self, address, count, kind, stream):
        cupy_cuda.streams[stream].synchronize()
        return self.comm.allgather(_array(address, count, kind).copy())

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        parts = self._all(sendbuf, count, datatype, stream)
        _array(recvbuf, count, datatype)[:] = functools.reduce(OPS[op], parts)

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):
        total = functools.reduce(
            OPS[op], self._all(sendbuf, recvcount * self.size, datatype, stream)
        )
        _array(recvbuf, recvcount, datatype)[:] = total.reshape(self.size, -1)[self.rank]

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        _array(recvbuff, count, datatype)[:] = self._all(sendbuff, count, datatype, stream)[root]

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        parts = self._all(sendbuf, count, datatype, stream)
        _array(recvbuf, count * self.size, datatype)[:] = np.concatenate(parts)

    def send(self, sendbuf, count, datatype, peer, stream):
        _sends.append(self.comm.Isend(_array(sendbuf, count, datatype), peer))

    def recv(self, recvbuf, count, datatype, peer, stream):
        _receipts.append(lambda: self.comm.Recv(_array(recvbuf, count, datatype), peer))
