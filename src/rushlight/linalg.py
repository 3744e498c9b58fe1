"""Linear algebra: norms, factorizations and solvers, on batches of matrices."""

import typing as _typing

from rushlight._ops import table as _table

globals().update(_table.namespaces["linalg"])
__all__ = sorted(["LinAlgError", "matmul", *_table.namespaces["linalg"]])

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
