"""This process's place in an MPI job: joining it, waiting on the others, and leaving it.

A rank that fails leaves without finalizing, so that the job's launcher ends the rest. One that ends
well tells the others what it took part in, so that none waits for more from it.
"""

from __future__ import annotations

import atexit
import collections
import functools
import importlib.util
import os
import sys
import time
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

INSTALL = "install it with pip install 'rushlight[mpi]'"
_POLLS = 100
_BUSY_SECONDS, _NAP_SECONDS = 0.002, 1e-4

has_failed = False  # The launcher sets this for an exit status that ``atexit`` cannot see.
issued: collections.Counter[Hashable] = collections.Counter()
_departed: dict[int, collections.Counter[Hashable]] = {}  # What each had issued when it left.


class Turn(NamedTuple):
    """An operation needs each of ``ranks`` to issue ``count`` of the kind ``key``."""

    name: str
    ranks: Sequence[int]
    key: Hashable
    count: int  # type: ignore[assignment]
    timeout: float


def is_installed() -> bool:
    return importlib.util.find_spec("mpi4py") is not None


@functools.cache
def mpi() -> Any:
    """Return ``mpi4py.MPI``, once every rank has joined."""
    if not is_installed():
        raise RuntimeError(f"distributed needs the mpi extra: {INSTALL}")
    import mpi4py

    mpi4py.rc.finalize = False  # That waits for every rank, even after an error.
    from mpi4py import MPI

    _farewells.append(MPI.COMM_WORLD.Dup())
    atexit.register(_leave, os.getpid())
    return MPI


_farewells: list[Any] = []  # The communicator for these.


def wait(request: Any, turn: Turn, status: Any = None) -> None:
    """Poll, since a blocking call would hear neither Ctrl-C nor that a rank has left."""
    start = time.monotonic()
    while not any(request.Test(status) for _ in range(_POLLS)):
        waited = time.monotonic() - start
        if waited > turn.timeout:
            raise RuntimeError(f"{turn.name} timed out after {turn.timeout:g} s without its peers")
        _hear_farewells()
        for rank in _departed.keys() & turn.ranks:
            if _departed[rank][turn.key] < turn.count:
                raise RuntimeError(f"{turn.name} cannot finish: rank {rank} has exited without it")
        if waited > _BUSY_SECONDS:  # A nap is longer than most collectives, so it comes late.
            time.sleep(_NAP_SECONDS)


def _hear_farewells() -> None:
    while message := _farewells[0].improbe():
        rank, counts = message.recv()
        _departed[rank] = counts


def _leave(owner: int) -> None:
    has_raised = hasattr(sys, "last_value")  # The interpreter has printed a traceback.
    if os.getpid() != owner or has_failed or has_raised or mpi().Is_finalized():
        return
    comm = _farewells[0]
    sent = [comm.isend((comm.rank, issued), each) for each in range(comm.size)]
    while len(_departed) < comm.size or not mpi().Request.Testall(sent):
        _hear_farewells()
        time.sleep(10 * _NAP_SECONDS)
    mpi().Finalize()
