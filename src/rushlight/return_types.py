"""The types of results such as ``x.max(0)``: tuples with named fields."""

from rushlight._ops.results import TYPES as _TYPES

globals().update(_TYPES)
__all__ = list(_TYPES)
