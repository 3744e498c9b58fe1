"""Tools around models. ``data`` holds datasets and their loader."""

from rushlight.utils import data, hooks

__all__ = ["data", "hooks"]
