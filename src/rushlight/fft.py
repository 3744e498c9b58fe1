"""Discrete Fourier transforms."""

import typing as _typing

from rushlight._ops import table as _table

globals().update(_table.namespaces["fft"])
__all__ = sorted(_table.namespaces["fft"])

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
