"""Linear algebra: norms, factorizations and solvers, on batches of matrices."""

import typing as _typing

from rushlight._ops import table as _table
from rushlight._ops.linalg.routines import LinAlgError
from rushlight._ops.products import matmul

globals().update(_table.namespaces["linalg"])
__all__ = ["LinAlgError", "matmul"]
__all__ += sorted(_table.namespaces["linalg"])

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
