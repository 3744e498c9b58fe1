"""Every collective, against what each rank can work out alone. Usage: BACKEND DEVICE"""

import functools
import itertools
import os
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

BACKEND, DEVICE = sys.argv[1:]
dist.init_process_group(BACKEND)
RANK, SIZE = dist.get_rank(), dist.get_world_size()
assert [os.environ[x] for x in ("RANK", "LOCAL_RANK", "WORLD_SIZE")] == [
    *map(str, (RANK, RANK, SIZE))
]
COMBINED = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
}


def of(rank, rows=3, dtype=torch.float32):
    """A rank's tensor. It is strided, and pending if it is large."""
    return ((torch.arange(rows * 2, device=DEVICE).view(2, rows) + rank) % 3).to(dtype).T


def same(ours, theirs):
    assert len(ours) == len(theirs) and all(map(torch.equal, ours, theirs)), (ours, theirs)


def check_collectives(group, ranks, rows, is_async):
    def run(collective, *arguments, **options):
        work = collective(*arguments, group=group, async_op=is_async, **options)
        assert work.wait() and work.is_completed() if is_async else work is None

    place, root, count = ranks.index(RANK), ranks[-1], len(ranks)
    everyone = [of(each, rows) for each in ranks]
    blanks = lambda: [torch.zeros_like(each) for each in everyone]  # noqa: E731
    run(dist.broadcast, x := of(RANK, rows), root)
    same([x], everyone[-1:])
    run(dist.all_reduce, x := of(RANK, rows).requires_grad_(), ReduceOp.AVG)
    same([x], [sum(everyone) / count])
    run(dist.reduce, x := of(RANK, rows), root)
    same([x], [sum(everyone) if root == RANK else of(RANK, rows)])
    run(dist.all_gather, found := blanks(), of(RANK, rows))
    same(found, everyone)
    run(dist.all_gather, found := [of(9, each) for each in ranks], of(RANK, RANK))
    same(found, [of(each, each) for each in ranks])
    run(dist.all_gather_into_tensor, x := torch.cat(blanks()), of(RANK, rows))
    same([x], [torch.cat(everyone)])
    shares, mine = [of(RANK, rows) * at for at in range(count)], [x * place for x in everyone]
    run(dist.reduce_scatter, x := of(9, rows), shares)
    run(dist.reduce_scatter_tensor, y := of(9, rows), torch.cat(shares), ReduceOp.MAX)
    same([x, y], [sum(mine), torch.stack(mine).amax(0)])
    run(dist.all_to_all, found := blanks(), shares)
    same(found, mine)
    sent = torch.cat([of(RANK, at) for at in range(count)])
    run(dist.all_to_all_single, x := of(9, place * count), sent, [place] * count, [*range(count)])
    same([x], [torch.cat([of(each, place) for each in ranks])])
    run(dist.gather, of(RANK, rows), found := blanks() * (root == RANK), root)
    same(found, everyone * (root == RANK))
    run(dist.scatter, x := of(9, rows), everyone[::-1] if root == RANK else None, root)
    same([x], [everyone[-1 - place]])
    run(dist.barrier)


def check_dtypes():
    dtypes = [torch.bool, torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float64]
    for dtype, (op, combine) in itertools.product(dtypes, COMBINED.items()):
        dist.all_reduce(x := of(RANK, 3, dtype), op)
        same([x], [functools.reduce(combine, (of(each, 3, dtype) for each in range(SIZE)))])
    dist.all_reduce(bits := torch.tensor(1 << RANK), ReduceOp.BOR)
    dist.all_reduce(waves := torch.tensor([1j]))
    assert (bits.item(), waves.item()) == (2**SIZE - 1, SIZE * 1j)
    with pytest.raises(ValueError, match="cannot reduce"):
        dist.all_reduce(of(RANK), ReduceOp.BAND)


def check_pairs():
    before, after, x = (RANK - 1) % SIZE, (RANK + 1) % SIZE, of(RANK, 50_000)
    ring = [dist.P2POp(dist.isend, x, after), dist.P2POp(dist.irecv, got := of(9, 50_000), before)]
    works = dist.batch_isend_irecv(ring)
    x.zero_().sum().item()  # What is sent is what the tensor held at the call.
    assert all(each.wait() for each in works)
    same([got], [of(before, 50_000)])
    if RANK:
        dist.send(of(RANK), 0, tag=7)
        dist.send_object_list([RANK, "text"], 0)
        dist.send(of(RANK, 2), 0)
        return
    for _ in range(1, SIZE):
        sender = dist.recv(x := of(9), tag=7)
        same([x], [of(sender)])
        assert dist.recv_object_list(objects := [None, None], sender) == sender
        assert objects == [sender, "text"]
        with pytest.raises(RuntimeError, match="16 bytes came for a tensor of 24"):
            dist.recv(x, sender)


def check_objects():
    everyone = [{"rank": each, "text": "é" * each} for each in range(SIZE)]
    dist.all_gather_object(found := [None] * SIZE, everyone[RANK])
    assert found == everyone
    dist.gather_object(everyone[RANK], found := [None] * SIZE if RANK == 1 else None, 1)
    assert found == (everyone if RANK == 1 else None)
    dist.broadcast_object_list(found := [RANK, of(RANK).cpu()], 1)
    assert found[0] == 1 and torch.equal(found[1], of(1).cpu())
    dist.scatter_object_list(found := [None], None if RANK else everyone)
    assert found == [everyone[RANK]]


def check_order():
    """Unread results are still exchanged, whichever rank reads what, and whenever."""
    works, results = [], [of(RANK, 5000) + step for step in range(6)]
    for step, x in enumerate(results):
        dist.all_reduce(of(RANK, 5000))
        works.append(dist.all_reduce(x, async_op=True))
        if step == RANK:
            (of(RANK, 5000) * 2).sum().item()
    works[RANK].wait()
    dist.barrier()
    same(results, [sum(of(x, 5000) for x in range(SIZE)) + SIZE * step for step in range(6)])
    for mismatched in (
        lambda: dist.all_reduce(of(0, 3 + RANK)),
        lambda: dist.broadcast(of(0), RANK),
        lambda: dist.barrier() if RANK else dist.all_reduce(of(0)),
        lambda: dist.gather(of(0, 4), None if RANK else [of(0)] * SIZE),
    ):
        with pytest.raises(RuntimeError, match="collectives do not match"):
            mismatched()


for rows, is_async in itertools.product((3, 20_000), (False, True)):
    check_collectives(None, [*range(SIZE)], rows, is_async)
odd = dist.new_group(members := [*range(1, SIZE, 2)], backend="gloo")
if RANK in members:
    assert (dist.get_rank(odd), dist.get_world_size(odd)) == (RANK // 2, SIZE // 2)
    check_collectives(odd, members, 3, False)
else:
    assert dist.get_rank(odd) == -1 and dist.all_reduce(of(0), group=odd) is None
check_dtypes()
check_pairs()
check_objects()
check_order()
dist.destroy_process_group()
assert not dist.is_initialized()
sys.stdout.write(f"rank {RANK} is right\n")
