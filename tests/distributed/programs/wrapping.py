"""When DistributedDataParallel communicates, on two ranks."""

import copy
import sys
import types

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group()
RANK = dist.get_rank()


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.full((5000,), 2.0 + RANK))
        self.register_buffer("calls", torch.tensor(10 * RANK))

    def forward(self, x, wrap=lambda x: x, skips=False):
        self.calls += 1 + RANK
        return wrap((x if skips else x * self.weight).mean() * 5000)


def grad_of(model):
    (found,) = model.module.weight.grad.unique().tolist()
    model.zero_grad()
    return round(found, 4)


model = nn.parallel.DistributedDataParallel(Scale())
x = torch.full((5000,), 1.0 + 2 * RANK, requires_grad=True)
assert (model.module.weight == 2).all() and model.module.calls == 0

first, second = model(x), model(x)
assert model.module.calls == 2 + RANK  # Each forward pass starts from rank 0's buffers.
first.backward()
second.backward()
assert grad_of(model) == 4

model(x, lambda loss: types.SimpleNamespace(loss=loss)).loss.backward()
assert grad_of(model) == 2

model(x, skips=RANK == 1).backward()
assert grad_of(model) == 0.5

(slope,) = torch.autograd.grad(model(x), x, create_graph=True)  # As for a gradient penalty.
assert model.module.weight.grad is None
(slope.sum() * (1 + RANK)).backward()
assert grad_of(model) == 1.5

with model.no_sync():
    model(x).backward()
assert grad_of(model) == 1 + 2 * RANK
if RANK == 0:
    model.module(x).backward()
    assert grad_of(model) == 1

twin = copy.deepcopy(model)
twin(x).backward()
assert grad_of(twin) == 2 and model.module.weight.grad is None

rows = torch.tensor([[1.0], [2], [6]], dtype=torch.float64)
for momentum in (0.3, None):
    shared, whole = (x(1, momentum=momentum).double() for x in (nn.SyncBatchNorm, nn.BatchNorm1d))
    for batch in (rows, rows * 3):
        torch.testing.assert_close(shared(batch.split(2)[RANK]), whole(batch).split(2)[RANK])
    torch.testing.assert_close(shared.state_dict(), whole.state_dict())
sys.stdout.write(f"rank {RANK} is right\n")
