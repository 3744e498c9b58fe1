"""Collectives on tensors.

MPI gives no error when ranks disagree on a call, so each starts with a checksum of what it is.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._ops.factories import zeros
from rushlight._ranks import job
from rushlight._ranks.packing import end_to_end, flat, write
from rushlight._tensor.tensor import Tensor
from rushlight.distributed import _groups, _nccl
from rushlight.distributed._groups import ProcessGroup
from rushlight.distributed._mpi import ReduceOp
from rushlight.distributed._work import Step, Work, unfinished

_ON_BOOLS = {ReduceOp.SUM: ReduceOp.MAX, ReduceOp.PRODUCT: ReduceOp.MIN}
_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)


class _Call(NamedTuple):
    """A method of a transport with its arguments, and the tensors that get its result."""

    method: str
    source: Tensor
    arguments: tuple[Any, ...]
    targets: Sequence[Tensor]
    averages: bool = False


def _collective(describe: Callable[..., _Call]) -> Callable[..., Any]:
    """``describe`` gets a ``group`` that this rank is in. On other ranks the call does nothing.

    The result is a ``Work`` or None as the arguments say, so a type checker is told ``Any``.
    """
    signature = inspect.signature(describe)

    @functools.wraps(describe)
    def function(*args: Any, **kwargs: Any) -> Work | None:
        given = signature.bind(*args, **kwargs).arguments
        if (group := _groups.chosen(given.get("group"))) is None:
            return None
        call = describe(**given | {"group": group})
        return _start(describe.__name__, call, group, given.get("async_op", False))

    return function


def _start(name: str, call: _Call, group: ProcessGroup, is_async: bool) -> Work | None:
    turn = group._turn(name, group._ranks, "collective")
    steps = [_agreement(name, call, group)]
    if not is_async or group._uses_nccl(call.source):  # Nothing can stop a GPU that waits in vain.
        Work(turn, [steps.pop()]).wait()
    step = getattr(group._transport(call.source), call.method)(call.source, *call.arguments)

    def finish() -> None:
        if call.targets:
            write(call.targets, step.result() / group.size() if call.averages else step.result())

    work = Work(turn, [*steps, step._replace(result=finish)])
    if is_async:
        return work
    work.wait()
    return None


def _checksum(*facts: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=8).digest())


def _agreement(name: str, call: _Call, group: ProcessGroup) -> Step:
    """Sum the ranks' checksums. That of an exchanged piece is added and subtracted at its ends."""
    x, me, balance = call.source, group.rank(), 0
    what = f"{name} of {x.dtype}" + " by NCCL" * group._uses_nccl(x)
    if call.method == "exchange":
        for rank, (sent, received) in enumerate(zip(*call.arguments)):
            balance += _checksum(me, rank, sent) - _checksum(rank, me, received)
        own = _checksum(what)
        what += f", to send {call.arguments[0]} and get {call.arguments[1]} elements"
    else:
        what = ", ".join([what, f"with {x.numel()} elements", *map(str, call.arguments)])
        own = _checksum(what, call.averages)
    sums = np.array([own, balance % 2**64], np.uint64)

    def check() -> None:
        if sums.tolist() != [own * group.size() % 2**64, 0]:
            raise RuntimeError(
                f"the ranks' collectives do not match: rank {_groups.get_rank()} called {what}"
            )

    return Step(group._comm.Iallreduce(job.mpi().IN_PLACE, sums), check)


def _reduction(
    method: str, x: Tensor, op: ReduceOp, targets: Sequence[Tensor], group: ProcessGroup
) -> _Call:
    kind, averages = x.dtype._kind, op is ReduceOp.AVG
    if (
        not isinstance(op, ReduceOp)
        or (op in _BITWISE and (kind > dtypes.INTEGER or group._uses_nccl(x)))
        or (op in (ReduceOp.MIN, ReduceOp.MAX) and kind == dtypes.COMPLEX)
        or (averages and kind < dtypes.FLOAT)
        or (group._uses_nccl(x) and x.dtype not in (*_nccl.TYPES, dtypes.bool_))
    ):
        raise ValueError(f"{op} cannot reduce {x.dtype} on this backend")
    if kind == dtypes.BOOL:
        x, op = x.to(dtypes.uint8), _ON_BOOLS.get(op, op)
    return _Call(method, x, (ReduceOp.SUM if averages else op,), targets, averages)


def _require(
    name: str, tensors: Any, count: int, like: Tensor, numel: int | None = None
) -> list[int]:
    """Check a list of tensors against ``like``'s dtype, and return their numbers of elements."""
    if not isinstance(tensors, (list, tuple)) or len(tensors) != count:
        raise ValueError(f"{name}: expected a list of {count} tensors")
    if any(each.dtype is not like.dtype for each in tensors):
        raise TypeError(f"{name}: the tensors must all be {like.dtype}")
    sizes = [each.numel() for each in tensors]
    if numel is not None and set(sizes) != {numel}:
        raise ValueError(f"{name}: expected {numel} elements in each tensor, not {sizes}")
    return sizes


def _only(group: ProcessGroup, rank: int, count: int) -> list[int]:
    return [count * (each == rank) for each in range(group.size())]


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None) -> Any:
    """Wait until every rank has made this call, and finish the group's earlier collectives."""
    if (found := _groups.chosen(group)) is None:
        return None
    for work in list(unfinished) if not async_op else ():
        if work._turn.key == (found._key, "collective"):
            work.wait()
    call = _Call("all_reduce", zeros(0, dtype=dtypes.uint8, device="cpu"), (ReduceOp.SUM,), ())
    return _start("barrier", call, found, async_op)


@_collective
def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> _Call:
    """Give every rank the elements that ``src`` has."""
    root = group._local("src", src, group_src)
    return _Call("broadcast", flat(tensor), (root,), [tensor] * (root != group.rank()))


@_collective
def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> _Call:
    """Give every rank the combination of all their tensors."""
    return _reduction("all_reduce", flat(tensor), op, [tensor], group)


@_collective
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> _Call:
    """Give ``dst`` the combination of all the ranks' tensors."""
    is_root = group._local("dst", dst, group_dst) == group.rank()
    return _reduction("all_reduce", flat(tensor), op, [tensor] * is_root, group)


@_collective
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False
) -> _Call:
    """Fill the list with each rank's tensor. Their sizes may differ."""
    sizes = _require("all_gather", tensor_list, group.size(), tensor)
    if set(sizes) == {tensor.numel()}:
        return _Call("all_gather", flat(tensor), (), tensor_list)
    sent = [tensor.numel()] * group.size()
    return _Call("exchange", flat(tensor).repeat(group.size()), (sent, sizes), tensor_list)


@_collective
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> _Call:
    """Fill one tensor with each rank's in turn."""
    _require(
        "all_gather_into_tensor",
        [output_tensor],
        1,
        input_tensor,
        group.size() * input_tensor.numel(),
    )
    return _Call("all_gather", flat(input_tensor), (), [output_tensor])


@_collective
def reduce_scatter(
    output: Tensor,
    input_list: list[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
) -> _Call:
    """Give each rank the combination of the tensors at its place in all the lists."""
    _require("reduce_scatter", input_list, group.size(), output, output.numel())
    return _reduction("reduce_scatter", end_to_end(input_list), op, [output], group)


@_collective
def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: Any = None,
    async_op: bool = False,
) -> _Call:
    """Like ``reduce_scatter``, with the list joined along its first dim."""
    _require("reduce_scatter_tensor", [input], 1, output, group.size() * output.numel())
    return _reduction("reduce_scatter", flat(input), op, [output], group)


@_collective
def all_to_all(
    output_tensor_list: list[Tensor],
    input_tensor_list: list[Tensor],
    group: Any = None,
    async_op: bool = False,
) -> _Call:
    """Send each rank the input at its place, and fill the outputs with what each sends."""
    lists = input_tensor_list, output_tensor_list
    sizes = tuple(_require("all_to_all", x, group.size(), input_tensor_list[0]) for x in lists)
    return _Call("exchange", end_to_end(input_tensor_list), sizes, output_tensor_list)


@_collective
def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
    async_op: bool = False,
) -> _Call:
    """Like ``all_to_all``, with each list joined along its first dim."""

    def sizes(x: Tensor, rows: Sequence[int] | None) -> list[int]:
        rows = rows or [x.size(0) // group.size()] * group.size()
        if len(rows) != group.size() or sum(rows) != x.size(0) or min(rows) < 0:
            raise ValueError(f"all_to_all_single: {x.size(0)} rows do not split into {list(rows)}")
        return [int(count) * math.prod(x.shape[1:]) for count in rows]

    _require("all_to_all_single", [output], 1, input)
    counts = sizes(input, input_split_sizes), sizes(output, output_split_sizes)
    return _Call("exchange", flat(input), counts, [output])


def _at_root(name: str, tensors: Any, group: ProcessGroup, root: int, like: Tensor) -> list[int]:
    if group.rank() == root:
        return _require(name, tensors, group.size(), like)
    if tensors:
        raise ValueError(f"{name}: only rank {group._ranks[root]} may give a list")
    return [0] * group.size()


@_collective
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> _Call:
    """Fill the list on ``dst``, which is rank 0 by default, with each rank's tensor."""
    root = group._root("dst", dst, group_dst)
    counts = (
        _only(group, root, tensor.numel()),
        _at_root("gather", gather_list, group, root, tensor),
    )
    return _Call("exchange", flat(tensor), counts, gather_list or ())


@_collective
def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Any = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> _Call:
    """Give each rank the tensor at its place in the list on ``src``, which is rank 0 by default."""
    root = group._root("src", src, group_src)
    counts = (
        _at_root("scatter", scatter_list, group, root, tensor),
        _only(group, root, tensor.numel()),
    )
    return _Call("exchange", end_to_end(scatter_list or [tensor.new_empty(0)]), counts, [tensor])
