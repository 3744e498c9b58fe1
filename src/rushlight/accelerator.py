"""What a script asks about accelerators of any kind before it settles for the CPU."""

from rushlight import _absent
from rushlight._core import devices

_NEED_A_DEVICE = _absent.refusing(
    __name__,
    "current_device_index current_stream empty_cache get_memory_info max_memory_allocated "
    "max_memory_reserved memory_allocated memory_reserved memory_stats reset_peak_memory_stats "
    "set_device_index set_stream synchronize",
    RuntimeError,
)
globals().update(_NEED_A_DEVICE)

__all__ = ["current_accelerator", "device_count", "is_available", *_NEED_A_DEVICE]


def is_available() -> bool:
    """Return whether tensors can be put on an accelerator."""
    return False


def device_count() -> int:
    """Return the number of usable accelerators."""
    return 0


def current_accelerator(check_available: bool = False) -> devices.device | None:
    """Return the kind of accelerator in use, or None."""
    return None
