"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._names import linalg_rules, rules
from rushlight._ops import reductions
from rushlight._ops.linalg import matrices
from rushlight._ops.linalg.inverses import inv_ex
from rushlight._ops.linalg.singular import svdvals
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tensor import Tensor


def _converted(name: str, x: Tensor, dtype: Any) -> Tensor:
    wanted = dtypes.parse(dtype, x.dtype)
    if x.dtype._kind < dtypes.FLOAT:
        raise RuntimeError(
            f"linalg.{name}: needs a floating point or complex tensor, not {x.dtype}"
        )
    if wanted._kind != x.dtype._kind or dtypes.promote_types(x.dtype, wanted) is not wanted:
        raise RuntimeError(f"linalg.{name}: dtype {wanted} is not a widening of {x.dtype}")
    return x.to(wanted)


@op(namespace="linalg", gpu_autocast=FLOAT32, names=rules.remove)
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


def _spectral(values: Tensor, ord: Any) -> Tensor:
    if ord == "nuc" or (ord > 0 and not values.shape[-1]):
        return values.sum(-1)
    return values.amax(-1) if ord > 0 else values.amin(-1)


@op(namespace="linalg", gpu_autocast=FLOAT32, names=rules.remove)
def matrix_norm(
    input: Tensor,
    ord: Any = "fro",
    dim: Any = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Tensor:
    """Return the Frobenius norm, or the sum ("nuc") or an extreme (2, -2) of the singular values.

    Orders 1 and -1 give an extreme sum of a column, and inf and -inf that of a row.
    """
    if input.ndim < 2 or len(shapes.integers(dim)) != 2:
        raise RuntimeError("linalg.matrix_norm: needs two dims to take as rows and columns")
    input, dims = _converted("matrix_norm", input, dtype), shapes.wrap_dims(dim, input.ndim)
    if ord == "fro":
        return reductions.norm(input, 2, dims, keepdim)
    if ord in ("nuc", 2, -2):
        found = _spectral(svdvals(input.movedim(dims, (-2, -1))), ord)
        return reductions.with_dims(found, input.shape, dims) if keepdim else found
    if ord not in (1, -1, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm: there is no norm of order {ord!r}")
    summed, compared = dims if abs(ord) == 1 else dims[::-1]
    sums = input.abs().sum(summed, keepdim=True)
    if ord > 0 and not sums.shape[compared]:
        return sums.sum(dims, keepdim)
    return sums.amax(dims, keepdim) if ord > 0 else sums.amin(dims, keepdim)


@op(namespace="linalg", gpu_autocast=FLOAT32, names=rules.remove)
def norm(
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


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.per_matrix)
def cond(input: Tensor, p: Any = None) -> Tensor:
    """Return a matrix's norm times that of its inverse. The default order is 2."""
    by_singular_values = p in (None, 2, -2)
    if not by_singular_values and p not in ("fro", "nuc", 1, -1, math.inf, -math.inf):
        raise RuntimeError(f"linalg.cond: there is no norm of order {p!r}")
    matrices.check("linalg.cond", input, square=not by_singular_values)
    if not input.numel():
        return input.abs().sum((-2, -1))
    if by_singular_values:
        values = svdvals(input)
        largest, smallest = values[..., 0], values[..., -1]
        return smallest / largest if p == -2 else largest / smallest
    inverse, info = inv_ex(input)
    inverse = inverse.masked_fill(info[..., None, None] > 0, math.inf)
    found = matrix_norm(input, p) * matrix_norm(inverse, p)
    return found.masked_fill(found.isnan(), math.inf)
