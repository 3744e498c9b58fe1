"""Ops on the diagonals and triangles of matrices."""

from __future__ import annotations

import operator

from rushlight._core import dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import wrap_dims
from rushlight._ops.table import METHOD, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _triangle_rule(input: Layout, diagonal: Operand, *, lower: bool) -> Signature:
    if input.rank < 2:
        raise RuntimeError(
            f"{'tril' if lower else 'triu'}: needs at least 2 dims, got {input.rank}"
        )
    return Signature(input.shape, input.dtype, [input.dtype, dtypes.int64])


@formula(_triangle_rule)
def _triangle(x: Array, diagonal: Array, *, lower: bool) -> Array:
    offset = prims.iota(x, x.shape, x.ndim - 1) - prims.iota(x, x.shape, x.ndim - 2)
    kept = offset <= diagonal if lower else offset >= diagonal
    return prims.where(kept, x, prims.constant(x, 0))


@op(grads={"input": lambda grad, diagonal: grad.tril(diagonal)}, inplace=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a diagonal of each matrix. Diagonals above the main one count up."""
    return _triangle(input, operator.index(diagonal), lower=True)


@op(grads={"input": lambda grad, diagonal: grad.triu(diagonal)}, inplace=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies below a diagonal of each matrix. Diagonals above the main one count up."""
    return _triangle(input, operator.index(diagonal), lower=False)


@op()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return matrices, in ``dim1`` and ``dim2``, with the last dim of ``input`` as a diagonal."""
    *shape, length = input.shape or (1,)
    for dim in sorted(wrap_dims((dim1, dim2), input.ndim + 1)):
        shape.insert(dim, length + abs(offset))
    result = input.new_zeros(shape)
    result.diagonal(offset, dim1, dim2).copy_(input)
    return result


@op()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a copy of a matrix's diagonal, or the matrix that has a vector as that diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, not {input.ndim} dims")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@op()
def trace(input: Tensor) -> Tensor:
    """Return the sum of a matrix's main diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, not {input.ndim} dims")
    return input.diagonal().sum()


@op(forms=METHOD)
def fill_diagonal_(input: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Set the main diagonal. With ``wrap`` it starts again, after a gap, down a tall matrix."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_: sizes {list(input.shape)} have no main diagonal")
    for start in range(0, len(input) if wrap else 1, input.shape[1] + 1):
        line = input[start:]
        while line.ndim > 1:
            line = line.diagonal()
        line.fill_(fill_value)
    return input
