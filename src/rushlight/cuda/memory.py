"""What tensors take of a GPU's memory. Pending results take none yet, nor do most small ones."""

from __future__ import annotations

from typing import Any

from rushlight._backends.cuda import driver
from rushlight._core import devices
from rushlight._runtime import barrier
from rushlight.cuda import _choosing

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
]


def memory_stats(device: Any = None) -> dict[str, Any]:
    """Return the bytes in use and the bytes cached, now and at their peaks."""
    if (gpu := _choosing.if_open(device)) is None:
        return {}
    with barrier.lock:
        gpu = driver.gpu(devices.gpu(gpu.index))
        return {
            "allocated_bytes.all.current": gpu.pool.used_bytes(),
            "allocated_bytes.all.peak": gpu.peak_allocated,
            "reserved_bytes.all.current": gpu.pool.total_bytes(),
            "reserved_bytes.all.peak": gpu.peak_reserved,
        }


def memory_allocated(device: Any = None) -> int:
    """Return the bytes that tensors, and the arena of the graphs, hold."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: Any = None) -> int:
    """Return the peak of ``memory_allocated``, with the temporaries of plans."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: Any = None) -> int:
    """Return the bytes that are in use or cached for reuse."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: Any = None) -> int:
    """Return the peak of ``memory_reserved``."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    """Return ``memory_stats`` as text."""
    _choosing.gpu("memory_summary", device)
    return "\n".join(f"{name:30} {count:>16,}" for name, count in memory_stats(device).items())


def reset_peak_memory_stats(device: Any = None) -> None:
    """Start the peaks again from the present use."""
    if (gpu := _choosing.if_open(device)) is not None:
        gpu.peak_allocated = gpu.peak_reserved = 0
        driver.gpu(devices.gpu(gpu.index)).note_peaks()


reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """Return the GPU's free and total bytes."""
    gpu = _choosing.gpu("mem_get_info", device)
    return gpu.free_bytes(), gpu.total_bytes


def empty_cache() -> None:
    """Drop the captured graphs, and give all unused memory back to the driver."""
    with barrier.lock:
        for index in list(driver.opened):
            from rushlight._backends.cuda import running  # Brings in the compiler.

            gpu = driver.gpu(devices.gpu(index))
            running.runner(gpu).release_graphs()
            gpu.pool.free_all_blocks()
