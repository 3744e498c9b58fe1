"""Norms of vectors and matrices. Those that need singular values are not supported."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._ops import products, reductions
from rushlight._ops.table import op
from rushlight._tensor.tensor import Tensor

__all__ = ["matmul", "matrix_norm", "norm", "vector_norm"]

matmul = products.matmul


def _converted(name: str, x: Tensor, dtype: Any) -> Tensor:
    wanted = dtypes.parse(dtype, x.dtype)
    if x.dtype._kind < dtypes.FLOAT:
        raise RuntimeError(
            f"linalg.{name}: needs a floating point or complex tensor, not {x.dtype}"
        )
    if wanted._kind != x.dtype._kind or dtypes.promote_types(x.dtype, wanted) is not wanted:
        raise RuntimeError(f"linalg.{name}: dtype {wanted} is not a widening of {x.dtype}")
    return x.to(wanted)


@op(forms=0)
def vector_norm(
    x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """Return the ``ord``-norm over ``dim``, or of all the elements."""
    if isinstance(ord, str):
        raise TypeError(f"linalg.vector_norm: ord must be a number, not {ord!r}")
    is_empty = any(not x.shape[at] for at in reductions.reduced_dims(dim, x.ndim))
    if is_empty and (ord < 0 or ord == math.inf):
        raise RuntimeError(f"linalg.vector_norm: no elements have a norm of order {ord}")
    return reductions.norm(_converted("vector_norm", x, dtype), ord, dim, keepdim)


@op(forms=0)
def matrix_norm(
    input: Tensor,
    ord: Any = "fro",
    dim: Any = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Tensor:
    """Return the Frobenius norm, or an extreme sum of columns (1, -1) or of rows (inf, -inf)."""
    if input.ndim < 2 or len(shapes.integers(dim)) != 2:
        raise RuntimeError("linalg.matrix_norm: needs two dims to take as rows and columns")
    input, dims = _converted("matrix_norm", input, dtype), shapes.wrap_dims(dim, input.ndim)
    if ord == "fro":
        return reductions.norm(input, 2, dims, keepdim)
    if ord in ("nuc", 2, -2):
        raise NotImplementedError(f"linalg.matrix_norm: ord={ord!r} is not supported")
    if ord not in (1, -1, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm: there is no norm of order {ord!r}")
    summed, compared = dims if abs(ord) == 1 else dims[::-1]
    sums = input.abs().sum(summed, keepdim=True)
    if ord > 0 and not sums.shape[compared]:
        return sums.sum(dims, keepdim)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)


@op()
def _norm(
    input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """Return a vector norm over one dim, or a matrix norm over two.

    With neither ``ord`` nor ``dim``, return the 2-norm of all the elements.
    """
    count = input.ndim if dim is None else len(shapes.integers(dim))
    if count not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(f"linalg.norm: a norm is over one or two dims, not {count}")
    if ord is not None and (count == 2 or isinstance(ord, str)):
        return matrix_norm(input, ord, (0, 1) if dim is None else dim, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


norm = _norm  # Declared privately, because the op table has another op of this name.
