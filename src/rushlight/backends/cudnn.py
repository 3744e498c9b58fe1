"""Switches for cuDNN. They can be set and read, and do not affect the CPU."""

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available", "version"]

enabled = True
benchmark = False
deterministic = False
allow_tf32 = True


def is_available() -> bool:
    """Return whether cuDNN can be used."""
    return False


def version() -> int | None:
    """Return cuDNN's version, or None without it."""
    return None
