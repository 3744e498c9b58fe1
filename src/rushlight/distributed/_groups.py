"""Groups of ranks: making them, and asking about them."""

from __future__ import annotations

import collections
import datetime
import multiprocessing
import os
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from rushlight._backends.cuda import driver
from rushlight._ranks import job
from rushlight._tensor.tensor import Tensor
from rushlight.distributed import _mpi, _nccl, _work

_TIMEOUT = datetime.timedelta(minutes=30)
_made: collections.Counter[tuple[int, ...]] = collections.Counter()


class Backend(str):
    """The name of a backend. ``"gloo"`` means MPI here."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"


class ProcessGroup:
    """Some ranks, with a line of their own for collectives."""

    def __init__(self, ranks: Sequence[int], backend: str, timeout: datetime.timedelta) -> None:
        world = job.mpi().COMM_WORLD
        self._ranks, self._backend, self._timeout = tuple(ranks), backend, timeout
        self._comm = world.Create_group(world.group.Incl(self._ranks))
        _made[self._ranks] += 1
        self._key = self._ranks, _made[self._ranks]  # The same on every member.
        self._by_mpi = _mpi.Transport(self._comm)
        self._by_nccl: _nccl.Transport | None = None

    def rank(self) -> int:
        return self._comm.rank

    def size(self) -> int:
        return len(self._ranks)

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self

    def _uses_nccl(self, x: Tensor) -> bool:
        return x.is_cuda and "nccl" in self._backend

    def _transport(self, x: Tensor) -> _mpi.Transport | _nccl.Transport:
        if not self._uses_nccl(x):
            return self._by_mpi
        self._by_nccl = self._by_nccl or _nccl.Transport(self._comm, x.device)
        if x.device is not self._by_nccl.device:
            raise RuntimeError(
                f"this rank's GPU in the group is {self._by_nccl.device}, not {x.device}"
            )
        return self._by_nccl

    def _turn(self, name: str, ranks: Sequence[int], key: Any, own_key: Any = None) -> job.Turn:
        """Count an operation under ``own_key``. Its peers count their part of it under ``key``."""
        own_key = self._key, own_key or key
        job.issued[own_key] += 1
        return job.Turn(
            name, ranks, (self._key, key), job.issued[own_key], self._timeout.total_seconds()
        )

    def _root(self, name: str, rank: int | None, group_rank: int | None) -> int:
        """Like ``_local``, but global rank 0 is the default."""
        return self._local(name, 0 if rank is None and group_rank is None else rank, group_rank)

    def _local(self, name: str, rank: int | None, group_rank: int | None) -> int:
        """Return a peer's place in this group, from its global rank or from that place."""
        if (rank is None) == (group_rank is None):
            raise ValueError(f"give either {name} or group_{name}")
        if group_rank is None:
            return get_group_rank(self, rank)  # type: ignore[arg-type]
        get_global_rank(self, group_rank)
        return group_rank


class GroupMember:
    """``WORLD`` is the default group. Outsiders get ``NON_GROUP_MEMBER`` from ``new_group``."""

    WORLD: Any = None
    NON_GROUP_MEMBER = -100


group = GroupMember


def chosen(group: Any) -> ProcessGroup | None:
    """Return the group that a ``group=`` argument names, or None if this rank is not in it."""
    if GroupMember.WORLD is None:
        hint = (
            "call init_process_group first"
            if is_available()
            else f"it needs the mpi extra: {job.INSTALL}"
        )
        raise ValueError(f"the default process group has not been initialized; {hint}")
    return None if group == GroupMember.NON_GROUP_MEMBER else group or GroupMember.WORLD


def is_available() -> bool:
    """Return whether the ``mpi`` extra is installed."""
    return job.is_installed()


is_mpi_available = is_gloo_available = is_available


def is_nccl_available() -> bool:
    """Return whether there are MPI, a GPU and NCCL."""
    try:
        return is_available() and driver.probe()[0] > 0 and bool(_nccl.library())
    except RuntimeError:
        return False


def is_initialized() -> bool:
    return GroupMember.WORLD is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Join the job's other ranks. MPI finds them, so ``init_method`` and ``store`` are not used."""
    if is_initialized():
        raise ValueError("the default process group is initialized already")
    backend = _checked(backend or ("cpu:gloo,cuda:nccl" if is_nccl_available() else "gloo"))
    size = world_size if world_size > 0 else int(os.environ.get("WORLD_SIZE", 0))
    rank = rank if rank >= 0 else int(os.environ.get("RANK", -1))
    if size > 1 and multiprocessing.parent_process() is not None:
        raise _not_connected(
            size, "was started by multiprocessing", ", with RANK in place of spawn's index"
        )
    world = job.mpi().COMM_WORLD
    if size not in (0, world.size):
        raise _not_connected(size, f"is in an MPI job of {world.size}")
    if rank not in (-1, world.rank):
        raise ValueError(
            f"init_process_group: this process is rank {world.rank} of its job, not {rank}"
        )
    GroupMember.WORLD = ProcessGroup(range(world.size), backend, timeout or _TIMEOUT)


def _not_connected(size: int, cause: str, advice: str = "") -> RuntimeError:
    command = shlex.join(["rushlight", "run", "--nproc", str(size), *sys.argv])
    return RuntimeError(
        f"init_process_group: {size} ranks are wanted, but this process {cause}. Ranks are "
        f"connected by MPI alone, so run the worker in each{advice}: {command}"
    )


def _checked(backend: str) -> str:
    names = {each.rpartition(":")[2] for each in backend.lower().split(",")}
    if not names <= {Backend.GLOO, Backend.MPI, Backend.NCCL}:
        raise ValueError(f"the backend must be 'mpi', 'gloo' or 'nccl', not {backend!r}")
    if names == {Backend.NCCL}:
        driver.check_present(0)
        _nccl.library()
    return backend.lower()


def destroy_process_group(group: Any = None) -> None:
    """Finish what has been started. Without a group, a new default one can then be made."""
    found = chosen(group)
    if found is not None and found is GroupMember.WORLD:
        for work in list(_work.unfinished):
            work.wait()
        GroupMember.WORLD = None


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: datetime.timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
) -> Any:
    """Return a group of these ranks, each of which must make the same call."""
    size, world = get_world_size(), GroupMember.WORLD
    members = sorted(range(size) if ranks is None else ranks)
    if len(set(members).intersection(range(size))) != len(members):
        raise ValueError(f"new_group: ranks must be distinct and below {size}, not {members}")
    if world.rank() not in members:
        return GroupMember.NON_GROUP_MEMBER
    return ProcessGroup(members, _checked(backend or world._backend), timeout or world._timeout)


def get_rank(group: Any = None) -> int:
    """Return this process's place in the group, or -1 if it has none."""
    return found.rank() if (found := chosen(group)) else -1


def get_world_size(group: Any = None) -> int:
    """Return the number of ranks in the group, or -1 if this is not one of them."""
    return found.size() if (found := chosen(group)) else -1


def _joined(group: Any) -> ProcessGroup:
    if (found := chosen(group)) is None:
        raise ValueError("this rank is not in the group")
    return found


def get_backend(group: Any = None) -> str:
    return _joined(group)._backend


def get_process_group_ranks(group: Any) -> list[int]:
    return list(_joined(group)._ranks)


def get_global_rank(group: Any, group_rank: int) -> int:
    ranks = _joined(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank}")
    return ranks[group_rank]


def get_group_rank(group: Any, global_rank: int) -> int:
    ranks = _joined(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank} is not in the group {list(ranks)}")
    return ranks.index(global_rank)
