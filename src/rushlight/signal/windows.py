"""Window functions for spectral analysis and for designing filters."""

import typing as _typing

from rushlight._ops import table as _table

globals().update(_table.namespaces["signal.windows"])
__all__ = sorted(_table.namespaces["signal.windows"])

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
