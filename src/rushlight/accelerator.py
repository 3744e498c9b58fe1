"""What a script asks about accelerators of any kind. The only kind here is CUDA."""

from collections.abc import Callable
from typing import Any

from rushlight import cuda as _cuda
from rushlight._backends.cuda import driver as _driver
from rushlight._core import devices

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "empty_cache",
    "get_memory_info",
    "is_available",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_device_index",
    "set_stream",
    "synchronize",
]


def _delegate(theirs: str, name: str = "") -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        _driver.check_present(0)
        return getattr(_cuda, theirs)(*args, **kwargs)

    call.__name__ = call.__qualname__ = name or theirs
    call.__doc__ = f"Call ``cuda.{theirs}``, or raise ``RuntimeError`` if there is no GPU."
    return call


current_stream = _delegate("current_stream")
empty_cache = _delegate("empty_cache")
max_memory_allocated = _delegate("max_memory_allocated")
max_memory_reserved = _delegate("max_memory_reserved")
memory_allocated = _delegate("memory_allocated")
memory_reserved = _delegate("memory_reserved")
memory_stats = _delegate("memory_stats")
reset_peak_memory_stats = _delegate("reset_peak_memory_stats")
synchronize = _delegate("synchronize")
current_device_index = _delegate("current_device", "current_device_index")
get_memory_info = _delegate("mem_get_info", "get_memory_info")
set_device_index = _delegate("set_device", "set_device_index")
set_stream = _delegate("stream", "set_stream")


def is_available() -> bool:
    """Return whether tensors can be put on an accelerator."""
    return _cuda.is_available()


def device_count() -> int:
    """Return the number of usable accelerators."""
    return _cuda.device_count()


def current_accelerator(check_available: bool = False) -> devices.device | None:
    """Return the kind of accelerator in use, or None."""
    return devices.device("cuda") if is_available() else None
