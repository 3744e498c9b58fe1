"""What a script asks about CUDA before it settles for the CPU. There is no CUDA device."""

__all__ = [
    "device_count",
    "empty_cache",
    "is_available",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
]


def is_available() -> bool:
    """Return whether tensors can be put on a CUDA device."""
    return False


def is_initialized() -> bool:
    """Return whether a CUDA device is in use."""
    return False


def device_count() -> int:
    """Return the number of usable CUDA devices."""
    return 0


def manual_seed(seed: int) -> None:
    """Seed the current CUDA device. With none, nothing changes, not even the CPU's generator."""


def manual_seed_all(seed: int) -> None:
    """Seed every CUDA device. With none, nothing changes, not even the CPU's generator."""


def empty_cache() -> None:
    """Release the memory cached on CUDA devices, of which there is none."""
