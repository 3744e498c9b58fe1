"""The top-level functions that read and set autocast's state."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._ops import casting


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Return whether the calling thread is in an autocast region for a device type."""
    return casting.is_enabled(device_type)


def set_autocast_enabled(device_type: Any, enabled: bool | None = None) -> None:
    """Turn autocast on or off. A bool alone is about CUDA."""
    casting.set_enabled(*(("cuda", device_type) if enabled is None else (device_type, enabled)))


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """Return the dtype in which autocast runs products on a device type."""
    return casting.get_dtype(device_type)


def set_autocast_dtype(device_type: str, dtype: dtypes.dtype) -> None:
    """Set the dtype in which autocast runs products on a device type."""
    casting.set_dtype(device_type, dtype)


def is_autocast_cpu_enabled() -> bool:
    """Return ``is_autocast_enabled("cpu")``."""
    return casting.is_enabled("cpu")


def set_autocast_cpu_enabled(enabled: bool) -> None:
    """Call ``set_autocast_enabled("cpu", enabled)``."""
    casting.set_enabled("cpu", enabled)


def set_autocast_cpu_dtype(dtype: dtypes.dtype) -> None:
    """Call ``set_autocast_dtype("cpu", dtype)``."""
    casting.set_dtype("cpu", dtype)


def set_autocast_gpu_dtype(dtype: dtypes.dtype) -> None:
    """Call ``set_autocast_dtype("cuda", dtype)``."""
    casting.set_dtype("cuda", dtype)


def get_autocast_cpu_dtype() -> dtypes.dtype:
    """Return ``get_autocast_dtype("cpu")``."""
    return casting.get_dtype("cpu")


def get_autocast_gpu_dtype() -> dtypes.dtype:
    """Return ``get_autocast_dtype("cuda")``."""
    return casting.get_dtype("cuda")


def is_autocast_cache_enabled() -> bool:
    """Return the setting. Converted weights are never kept, whatever it says."""
    return casting.state.cache_enabled


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Change what ``is_autocast_cache_enabled`` returns."""
    casting.state.cache_enabled = enabled


def clear_autocast_cache() -> None:
    """Do nothing, since converted weights are never kept."""
