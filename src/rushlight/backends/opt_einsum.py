"""Switches for how ``einsum`` orders its products. They can be set and read, and change nothing."""

__all__ = ["enabled", "is_available", "strategy"]

enabled = True
strategy = "auto"


def is_available() -> bool:
    """Return True: ``opt_einsum`` is installed with rushlight."""
    return True
