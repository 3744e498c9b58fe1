"""Intel's GPUs, which rushlight does not use."""

from collections.abc import Callable
from typing import Any

from rushlight import _absent

_NEED_A_DEVICE = _absent.refusing(
    __name__, "current_device get_device_name synchronize", AssertionError
)
globals().update(_NEED_A_DEVICE)
current_device: Callable[..., Any]
get_device_name: Callable[..., Any]
synchronize: Callable[..., Any]

__all__ = [
    "device_count",
    "empty_cache",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    *_NEED_A_DEVICE,
]


def manual_seed(seed: int) -> None:
    """Seed ``xpu`` devices. With none, nothing changes."""


manual_seed_all = manual_seed


def empty_cache() -> None:
    """Release the memory cached on ``xpu`` devices, of which there is none."""


def is_available() -> bool:
    """Return whether tensors can be put on an ``xpu`` device."""
    return False


def device_count() -> int:
    """Return the number of usable ``xpu`` devices."""
    return 0
