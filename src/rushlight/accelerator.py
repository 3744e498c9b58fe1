"""What a script asks about accelerators of any kind. The only kind here is CUDA."""

from collections.abc import Callable
from typing import Any

from rushlight import cuda as _cuda
from rushlight._core import devices
from rushlight.cuda import _choosing

_SAME = (
    "current_stream empty_cache max_memory_allocated max_memory_reserved memory_allocated "
    "memory_reserved memory_stats reset_peak_memory_stats synchronize"
)
_CUDA_NAMES = {name: name for name in _SAME.split()} | {
    "current_device_index": "current_device",
    "get_memory_info": "mem_get_info",
    "set_device_index": "set_device",
    "set_stream": "stream",
}

__all__ = ["current_accelerator", "device_count", "is_available", *_CUDA_NAMES]


def _delegate(name: str, theirs: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        _choosing.require(theirs, RuntimeError)
        return getattr(_cuda, theirs)(*args, **kwargs)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"Call ``cuda.{theirs}``, or raise ``RuntimeError`` if there is no GPU."
    return call


globals().update({name: _delegate(name, theirs) for name, theirs in _CUDA_NAMES.items()})


def is_available() -> bool:
    """Return whether tensors can be put on an accelerator."""
    return _cuda.is_available()


def device_count() -> int:
    """Return the number of usable accelerators."""
    return _cuda.device_count()


def current_accelerator(check_available: bool = False) -> devices.device | None:
    """Return the kind of accelerator in use, or None."""
    return devices.device("cuda") if is_available() else None
