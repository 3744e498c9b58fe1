"""Messages from one rank to another. They go by MPI, so a GPU's tensors pass through the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._ranks import job
from rushlight._ranks.packing import flat, write
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor
from rushlight.distributed import _groups, _mpi
from rushlight.distributed._work import Step, Work


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: Any = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Start to send a tensor's elements, as they are now."""
    if (found := _groups.chosen(group)) is None:
        return None
    peer, (array, clone) = found._local("dst", dst, group_dst), _mpi.held(flat(tensor))
    turn = found._turn("send", (), ("to", peer, tag))
    request = found._comm.Isend(array.view(np.uint8), peer, tag)
    return Work(turn, [Step(request, lambda: None, keeps=(array, clone))])


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: Any = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Start to fill a tensor from ``src`` or, without one, from any rank."""
    if (found := _groups.chosen(group)) is None:
        return None
    mpi, is_open = job.mpi(), src is group_src is None
    peer = mpi.ANY_SOURCE if is_open else found._local("src", src, group_src)
    senders = () if is_open else (found._ranks[peer],)
    turn = found._turn("recv", senders, ("to", found.rank(), tag), ("from", peer, tag))
    array, status, ranks = np.empty(tensor.numel(), tensor.dtype._numpy), mpi.Status(), found._ranks

    def finish() -> int:
        if status.Get_count() != array.nbytes:
            raise RuntimeError(
                f"recv: {status.Get_count()} bytes came for a tensor of {array.nbytes}"
            )
        write([tensor], host.adopt(array))
        return ranks[status.source]

    return Work(turn, [Step(found._comm.Irecv(array.view(np.uint8), peer, tag), finish, status)])


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: Any = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Send a tensor's elements."""
    if work := isend(tensor, dst, group, tag, group_dst):
        work.wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: Any = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fill a tensor, and return the sender's rank."""
    if (work := irecv(tensor, src, group, tag, group_src)) is None:
        return -1
    work.wait()
    return work._outcome


@dataclass
class P2POp:
    """A call of ``isend`` or ``irecv``, for ``batch_isend_irecv``."""

    op: Callable[..., Any]
    tensor: Tensor
    peer: int | None = None
    group: Any = None
    tag: int = 0
    group_peer: int | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Start each of the calls."""
    return [x.op(x.tensor, x.peer, x.group, x.tag, x.group_peer) for x in p2p_op_list]
