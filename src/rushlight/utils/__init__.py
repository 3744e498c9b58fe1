"""Tools around models. ``data`` holds datasets and their loader."""

from rushlight.utils import data

__all__ = ["data"]
