"""Tools around models. ``data`` holds datasets and their loader."""

from rushlight.utils import checkpoint, data, dlpack, hooks

__all__ = ["checkpoint", "data", "dlpack", "hooks"]
