"""Choose how a matrix product or a contraction is carried out."""

from __future__ import annotations

from rushlight._compiler.access import Access
from rushlight._compiler.expressions import Expression
from rushlight._compiler.nodes import View
from rushlight._compiler.symbols import is_constant, product
from rushlight._compiler.views import (
    broadcast_shape,
    dim_order,
    expanded,
    permuted,
    with_unit_dims,
)
from rushlight._core import prims
from rushlight._core.shapes import inverse

FEW_ROWS = 4
_SLAB_ROWS = 128


def matmul(left: Expression, right: Expression) -> Expression:
    batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
    a, b = (expanded(each.view, batch + each.shape[-2:]) for each in (left, right))
    shape = (*batch, a.shape[-2], b.shape[-1])
    # These choices change the order of additions, so they are guarded both ways.
    if shape[-2] > FEW_ROWS and shape[-1] <= FEW_ROWS:
        # Back ends are built for few rows, so turn few columns into that.
        swap = (*range(len(batch)), len(batch) + 1, len(batch))
        return prims.permute(matmul(*(left.of(permuted(x, swap)) for x in (b, a))), swap)
    if a.dtype.is_floating_point and _streams_better_in_slabs(a, b):
        return _in_slabs(left.of(a), b)
    if a.dtype.is_floating_point:
        return left.builder.add_node("matmul", a.dtype, shape, a, b)
    # Integers are rare enough to be multiplied and summed by ordinary kernels.
    terms = left.of(with_unit_dims(a, len(shape))) * left.of(with_unit_dims(b, len(batch)))
    return prims.reshape(prims.total(terms, (-2,)), shape)


def _streams_better_in_slabs(a: View, b: View) -> bool:
    """Whether a few rows meet a large row-major matrix of weights.

    That is bound by memory. Threads that shared out its columns would each read short pieces of
    every row, which is a third slower than reading whole rows.
    """
    return (
        len(a.shape) == 2
        and b.node.op == "input"
        and b.access.strides[1] == 1
        and a.shape[0] <= FEW_ROWS
        and product(b.shape) >= 2**18
        and b.shape[0] >= 2 * _SLAB_ROWS
        and b.shape[0] % _SLAB_ROWS == 0
    )


def _in_slabs(left: Expression, b: View) -> Expression:
    """Multiply by slabs of the right operand's rows, and add up the results."""
    a, (rows, depth), columns = left.view, left.shape, b.shape[1]
    slabs = depth // _SLAB_ROWS
    operands = (
        View(
            x.node, x.dtype, shape, Access((step * _SLAB_ROWS, *x.access.strides), x.access.offset)
        )
        for x, shape, step in (
            (a, (slabs, rows, _SLAB_ROWS), a.access.strides[1]),
            (b, (slabs, _SLAB_ROWS, columns), b.access.strides[0]),
        )
    )
    parts = left.builder.add_node("matmul", a.dtype, (slabs, rows, columns), *operands)
    return prims.reshape(prims.total(parts, (0,)), (rows, columns))


def contract(left: Expression, right: Expression, sets_order: bool) -> Expression:
    """The left operand is read in place, whatever its strides. The right one becomes a matrix."""
    depth_rank = right.ndim - 2
    kept, (groups, *depth, columns) = left.ndim - depth_rank, right.shape
    # A depthwise convolution would leave most of each register tile empty.
    if not left.view.dtype.is_floating_point or (groups > 1 and columns <= FEW_ROWS):
        spread = right.of(with_unit_dims(right.view, 1, kept - 1))
        terms = left.of(with_unit_dims(left.view, left.ndim)) * spread
        sums = prims.total(terms, tuple(range(kept, left.ndim)))
        return prims.reshape(sums, (*left.shape[:kept], columns))
    # Rows that are neighbours in memory share a tile, and so share their cache lines.
    rows = [dim for dim in dim_order(left.view) if 0 < dim < kept]
    moving = [dim for dim in range(kept, left.ndim) if not is_constant(left.shape[dim], 1)]
    windows = permuted(left.view, [0, *rows, *(moving or [kept])])
    matrix = prims.reshape(right, (groups, product(depth), columns)).view
    shape = (*windows.shape[:kept], columns)
    result = left.builder.add_node("matmul", matrix.dtype, shape, windows, matrix, detail=kept - 1)
    if sets_order:
        left.builder.loose.add(result.view.node)
    return prims.permute(result, inverse([0, *rows, kept]))
