"""Apple's GPUs, which rushlight does not use."""

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Return whether tensors can be put on an ``mps`` device."""
    return False


def is_built() -> bool:
    """Return whether this build has code for ``mps`` devices."""
    return False
