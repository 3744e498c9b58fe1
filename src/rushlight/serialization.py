"""Checkpoints, in PyTorch's own format."""

from rushlight import _surface
from rushlight._checkpoints.loading import load
from rushlight._checkpoints.names import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from rushlight._checkpoints.saving import save

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]
_surface.claim(__name__, globals(), __all__)
