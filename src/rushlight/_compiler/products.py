"""Choose how a matrix product or a contraction is carried out."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._compiler.access import Shape
from rushlight._compiler.expressions import Builder, Expression
from rushlight._compiler.nodes import Product, View
from rushlight._compiler.symbols import Int, ceil_div, is_constant, product, round_up, smaller
from rushlight._compiler.views import (
    broadcast_shape,
    dim_order,
    expanded,
    permuted,
    through,
    with_unit_dims,
)
from rushlight._core import dtypes, prims
from rushlight._core.shapes import inverse

FEW_ROWS = 4
_SLAB_ROWS = 128
_SHORT_DEPTH = 128  # So few products can be added up in their own dtype, as tiles add them.
_PART_DEPTH, _MOST_PARTS, _SMALL_RESULT = 2048, 128, 2**16


def matmul(left: Expression, right: Expression) -> Expression:
    batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
    a, b = (expanded(each.view, batch + each.shape[-2:]) for each in (left, right))
    shape = (*batch, a.shape[-2], b.shape[-1])
    # These choices change the order of additions, so they are guarded both ways.
    splits = left.builder.splits_products
    if splits and shape[-2] > FEW_ROWS and shape[-1] <= FEW_ROWS:
        # Back ends are built for few rows, so turn few columns into that.
        swap = (*range(len(batch)), len(batch) + 1, len(batch))
        return prims.permute(matmul(*(left.of(permuted(x, swap)) for x in (b, a))), swap)
    if a.dtype.is_floating_point:
        narrow = before_widening(a), before_widening(b)
        a, b = narrow if narrow[0].dtype is narrow[1].dtype else (a, b)
        if not splits:
            return _product(left.builder, shape, (a, b), Product())
        part = _SLAB_ROWS if _streams_better_in_slabs(a, b) else _part_depth(shape, b.shape[-2])
        return _product(left.builder, shape, (a, b), Product(0, part))
    # Integers are rare enough to be multiplied and summed by ordinary kernels.
    terms = left.of(with_unit_dims(a, len(shape))) * left.of(with_unit_dims(b, len(batch)))
    return prims.reshape(prims.total(terms, (-2,)), shape)


def before_widening(view: View) -> View:
    """Half types are best widened as they are loaded: that halves the traffic, and saves a copy."""
    node = view.node
    if node.op != "cast" or dtypes.widened(node.operands[0].dtype) is not view.dtype:
        return view
    return through(node.operands[0], view.shape, view.access) or view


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
    )


def _part_depth(shape: Shape, depth: Int) -> Int | None:
    """Cut a long depth into parts if the result is too small to share among many threads.

    The parts are added in double precision, so this also keeps the digits of very long sums.
    """
    if depth < 2 * _PART_DEPTH or product(shape) > _SMALL_RESULT:
        return None
    return round_up(ceil_div(depth, smaller(depth // _PART_DEPTH, _MOST_PARTS)), 64)


def _product(builder: Builder, shape: Shape, operands: Sequence[View], how: Product) -> Expression:
    dtype = dtypes.widened(operands[0].dtype)
    if how.part_depth is None:
        return builder.add_node("matmul", dtype, shape, *operands, detail=how)
    parts = ceil_div(operands[1].shape[-2], how.part_depth)
    repeated = (expanded(each, (parts, *each.shape)) for each in operands)
    sums = builder.add_node("matmul", dtype, (parts, *shape), *repeated, detail=how)
    return prims.reshape(prims.total(sums, (0,)), shape)


def _with_groups_last(filters: Expression) -> Expression:
    """Store a copy in which vectors can run along the groups, as they do in the image."""
    order = (*range(1, filters.ndim), 0)
    copy = filters.builder.copy(permuted(filters.view, order))
    copy.node.stored_because = "it is a depthwise filter, reordered to suit the image"
    return filters.of(permuted(copy, inverse(order)))


def contract(left: Expression, right: Expression, sets_order: bool) -> Expression:
    """The left operand is read in place, whatever its strides. The right one becomes a matrix."""
    depth_rank = right.ndim - 2
    kept, (groups, *depth, columns) = left.ndim - depth_rank, right.shape
    # A depthwise convolution would leave most of each register tile empty.
    if not left.view.dtype.is_floating_point or (groups > 1 and columns <= FEW_ROWS):
        is_short = product(depth) <= _SHORT_DEPTH
        if is_short and groups > 1 and is_constant(left.view.access.strides[0], 1):
            right = _with_groups_last(right)
        spread = right.of(with_unit_dims(right.view, 1, kept - 1))
        terms = left.of(with_unit_dims(left.view, left.ndim)) * spread
        kind = "short total" if is_short else "total"
        sums = left.builder.reduce(kind, terms, range(kept, left.ndim))
        return prims.reshape(sums, (*left.shape[:kept], columns))
    # Rows that are neighbours in memory share a tile, and so share their cache lines.
    rows = [dim for dim in dim_order(left.view) if 0 < dim < kept]
    moving = [dim for dim in range(kept, left.ndim) if not is_constant(left.shape[dim], 1)]
    windows = permuted(left.view, [0, *rows, *(moving or [kept])])
    matrix = prims.reshape(right, (groups, product(depth), columns)).view
    shape = (*windows.shape[:kept], columns)
    may_split = left.builder.splits_products and not sets_order
    part = _part_depth(shape, matrix.shape[-2]) if may_split else None
    result = _product(left.builder, shape, (windows, matrix), Product(kept - 1, part))
    if sets_order:
        left.builder.loose.add(result.view.node)
    return prims.permute(result, inverse([0, *rows, kept]))
