"""Ops on the diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, prims
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import integers, wrap_dims
from rushlight._names import rules, shape_rules
from rushlight._ops import copies, elementwise, factories
from rushlight._ops.table import FLOAT32, FUNCTION, METHOD, op
from rushlight._tensor import host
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


@op(grads={"input": lambda grad, diagonal: grad.tril(diagonal)}, inplace=True, names=rules.keep)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies above a diagonal of each matrix. Diagonals above the main one count up."""
    return _triangle(input, operator.index(diagonal), lower=True)


@op(grads={"input": lambda grad, diagonal: grad.triu(diagonal)}, inplace=True, names=rules.keep)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero what lies below a diagonal of each matrix. Diagonals above the main one count up."""
    return _triangle(input, operator.index(diagonal), lower=False)


@op(names=shape_rules.diag_embed)
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Return matrices, in ``dim1`` and ``dim2``, with the last dim of ``input`` as a diagonal."""
    *shape, length = input.shape or (1,)
    for dim in sorted(wrap_dims((dim1, dim2), input.ndim + 1)):
        shape.insert(dim, length + abs(offset))
    result = input.new_zeros(shape)
    result.diagonal(offset, dim1, dim2).copy_(input)
    return result


@op(names=rules.nameless)
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a copy of a matrix's diagonal, or the matrix that has a vector as that diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, not {input.ndim} dims")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@op(names=rules.nameless)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """Return the matrix that has all the elements of ``input`` as a diagonal."""
    return diag_embed(input.reshape(-1), offset)


@op(forms=FUNCTION, names=rules.unify)
def block_diag(*tensors: Tensor) -> Tensor:
    """Return a matrix with the given ones along its diagonal. A vector is one row."""
    if not all(isinstance(each, Tensor) for each in tensors):
        raise TypeError("block_diag: expected tensors, one by one")
    if any(each.ndim > 2 for each in tensors):
        raise RuntimeError("block_diag: each block must have at most 2 dims")
    if not tensors:
        return factories.zeros(1, 0)
    blocks = [each.view((1, 1, *each.shape)[-2:]) for each in tensors]
    width, left, bands = sum(block.shape[1] for block in blocks), 0, []
    for block in blocks:
        rows, columns = block.shape
        before, after = block.new_zeros(rows, left), block.new_zeros(rows, width - left - columns)
        bands.append(copies.cat([before, block, after], 1))
        left += columns
    return copies.cat(bands)


def _triangle_indices(name: str, row: int, col: int, offset: int, options: Any) -> Tensor:
    rows, columns, offset = integers((row, col, offset))
    if min(rows, columns) < 0:
        raise RuntimeError(f"{name}: sizes must not be negative, got {rows} and {columns}")

    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        elementwise.check_kind(name, dtype, (dtypes.INTEGER,))
        each_row = np.arange(rows)
        diagonal = each_row + min(max(offset, -rows - 1), columns)
        lower = name == "tril_indices"
        starts = np.zeros_like(each_row) if lower else diagonal.clip(0, columns)
        lengths = (diagonal + 1).clip(0, columns) if lower else columns - starts
        skipped = lengths.cumsum() - lengths - starts
        pairs = [each_row.repeat(lengths), np.arange(lengths.sum()) - skipped.repeat(lengths)]
        return host.adopt(np.array(pairs, dtype._numpy), device)

    return factories.build(make, dtypes.int64, **options)


@op(forms=FUNCTION, names=rules.new)
def tril_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """Return the rows, and below them the columns, of the elements that ``tril`` keeps."""
    return _triangle_indices("tril_indices", row, col, offset, options)


@op(forms=FUNCTION, names=rules.new)
def triu_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """Return the rows, and below them the columns, of the elements that ``triu`` keeps."""
    return _triangle_indices("triu_indices", row, col, offset, options)


@op(autocast=FLOAT32, names=rules.nameless)
def trace(input: Tensor) -> Tensor:
    """Return the sum of a matrix's main diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, not {input.ndim} dims")
    return input.diagonal().sum()


@op(forms=METHOD, names=rules.keep)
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
