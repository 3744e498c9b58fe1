"""Apple's GPUs, which rushlight does not use."""

from collections.abc import Callable
from typing import Any

from rushlight import _absent

_NEED_A_DEVICE = _absent.refusing(
    __name__, "current_allocated_memory empty_cache get_rng_state synchronize", RuntimeError
)
globals().update(_NEED_A_DEVICE)
current_allocated_memory: Callable[..., Any]
empty_cache: Callable[..., Any]
get_rng_state: Callable[..., Any]
synchronize: Callable[..., Any]

__all__ = ["device_count", "is_available", "manual_seed", *_NEED_A_DEVICE]


def manual_seed(seed: int) -> None:
    """Seed the ``mps`` device. With none, nothing changes."""


def is_available() -> bool:
    """Return whether tensors can be put on an ``mps`` device."""
    return False


def device_count() -> int:
    """Return the number of usable ``mps`` devices."""
    return 0
