"""How many threads CPU kernels use. Kept apart from the back end, so that asking loads no LLVM."""

from __future__ import annotations

import contextlib
import math
import operator
import os
from pathlib import Path

MAX_THREADS = 256
_count = 0


def get_num_threads() -> int:
    """Return the number of threads that CPU kernels use."""
    if not _count:
        first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        set_num_threads(int(first) if first.isdecimal() and int(first) else usable_cores())
    return _count


def set_num_threads(count: int) -> None:
    """Set the number of threads that CPU kernels use. Results do not depend on it."""
    global _count
    if operator.index(count) < 1:
        raise RuntimeError(f"set_num_threads: expected a positive integer, got {count}")
    _count = min(operator.index(count), MAX_THREADS)


def usable_cores() -> int:
    """Count the cores that this process may use, by its affinity and its cgroup's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    root = Path("/sys/fs/cgroup")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # No such file, or no limit ("max").
            quota, period = map(int, " ".join((root / x).read_text() for x in files).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores
