"""What registering a hook returns."""

from rushlight._ops.history import RemovableHandle

__all__ = ["RemovableHandle"]
