"""Reductions and normalizations of only the elements that a mask selects."""

from rushlight._ops import table as _table

globals().update(_table.namespaces["masked"])
__all__ = list(_table.namespaces["masked"])
