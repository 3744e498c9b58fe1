"""The start of a program written for PyTorch's lazy tensors."""

import os

from rushlight._runtime import pending

__all__ = ["init"]


def init() -> None:
    """Record every op of the calling thread, however small, unless ``RUSHLIGHT_MODE`` is set."""
    if not os.environ.get("RUSHLIGHT_MODE"):
        pending.local.queue.mode = "compiled"
