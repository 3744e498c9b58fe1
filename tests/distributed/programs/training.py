"""Train on a share of each batch. Without ranks, on all of it. Usage: FOLDER [STEP TO DIE AT]"""

import contextlib
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

FOLDER, STEPS, BATCH = Path(sys.argv[1]), 8, 64
RANK, SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(2, 6, 3, bias=False), nn.BatchNorm2d(6), nn.Tanh(), nn.Flatten()
        )
        self.middle, self.head = nn.Linear(216, 80), nn.Linear(80, 3)
        self.rare, self.never, self.frozen = (nn.Linear(80, 80) for _ in range(3))
        self.frozen.requires_grad_(False)

    def forward(self, x, is_rare):
        x = self.frozen(checkpoint(self.middle, self.stem(x), use_reentrant=True).tanh())
        if is_rare.any():  # Only the last rank ever comes here.
            x = x + self.rare(x) * is_rare[:, None]
        return {"logits": self.head(x)}


torch.manual_seed(RANK)  # Rank 0's weights must win.
bare = model = Model().double()
if SIZE > 1:
    dist.init_process_group("gloo")
    bare = nn.SyncBatchNorm.convert_sync_batchnorm(bare)
    model = nn.parallel.DistributedDataParallel(
        bare, bucket_cap_mb=0.05, find_unused_parameters=True
    )
optimizer, start = torch.optim.AdamW(model.parameters(), 0.01), 0
if (FOLDER / "checkpoint").exists():
    saved = torch.load(FOLDER / "checkpoint")
    bare.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    start = saved["step"]
    print("resumed at", start)

for step in range(start, STEPS):
    optimizer.zero_grad()
    for part in range(2):
        generator = torch.Generator().manual_seed(2 * step + part)
        x = torch.rand(BATCH, 2, 8, 8, generator=generator, dtype=torch.float64)
        is_rare = (torch.arange(BATCH) == BATCH - 1) & (step % 2 == part == 0)
        x, is_rare = (each.chunk(SIZE)[RANK] for each in (x, is_rare))
        with model.no_sync() if SIZE > 1 and not part else contextlib.nullcontext():
            loss = nn.functional.cross_entropy(
                model(x, is_rare)["logits"], x[:, 0, 0, :3].argmax(1)
            )
            loss.backward()
    if sys.argv[2:] == [str(step)] and RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    optimizer.step()
    if RANK == 0:
        print(f"{loss.item():.3f}")
        state = {"model": bare.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        if step == 2:
            torch.save(state, FOLDER / "checkpoint")
torch.save(bare.state_dict(), FOLDER / f"weights{RANK}")
