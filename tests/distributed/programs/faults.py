"""Each rank notes its process id. Then rank 1 goes wrong. Usage: FOLDER FAULT"""

import datetime
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

FOLDER, FAULT, RANK = Path(sys.argv[1]), sys.argv[2], int(os.environ["RANK"])
(FOLDER / f"{os.getpid()}.pid").touch()
if FAULT == "early" and RANK == 1:
    raise ValueError("rank 1 broke early")
dist.init_process_group("mpi", timeout=datetime.timedelta(seconds=1 if FAULT == "stalled" else 600))
if FAULT == "models":
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 3 + (RANK == 1)))
if FAULT != "stalled":
    dist.barrier()
(FOLDER / f"{RANK}.ready").touch()
if RANK == 1:
    if FAULT == "raised":
        raise ValueError("rank 1 broke")
    if FAULT == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if FAULT in ("status", "left"):
        sys.exit(3 if FAULT == "status" else 0)
if RANK == 1 or (RANK == 2 and FAULT != "left"):
    time.sleep(600)
dist.all_reduce(torch.ones(1))
