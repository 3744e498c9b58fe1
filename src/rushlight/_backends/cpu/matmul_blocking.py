"""Choose a product's driver, and cut it into pieces that fit the caches and suit the threads."""

from __future__ import annotations

from typing import Any

from rushlight._backends.cpu import elements, matmul_thin, matmul_tiled
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.loop_specs import Locate
from rushlight._backends.cpu.matmul import Words
from rushlight._backends.cpu.matmul_thin import ThinSpec
from rushlight._backends.cpu.matmul_tiled import TiledSpec
from rushlight._compiler.nodes import Node
from rushlight._compiler.products import FEW_ROWS
from rushlight._compiler.symbols import (
    Int,
    ceil_div,
    hint,
    larger,
    product,
    round_up,
    same,
    smaller,
)

_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 48, 512
_MAX_BLOCK_COLUMNS = 512
_FEW_BLOCKS = 6
_MIN_PIECE_WORK, _THIN_PIECE_WORK, _FINE_PIECE_WORK = 2**16, 2**18, 2**21  # Multiply-adds.


def plan(
    node: Node, epilogue: int, locate: Locate, target: Target, threads: int
) -> tuple[ThinSpec | TiledSpec, Int, list[Int]]:
    """Return the driver, the number of pieces, and the words that come before the epilogue's."""
    left, right = node.operands
    *batch, depth, columns = right.shape
    rows, itemsize = product(node.shape[len(batch) : -1]), node.dtype.itemsize
    spec = _choose(node)
    # How many pieces each matrix should give.
    most = ceil_div(rows * columns * depth, _MIN_PIECE_WORK)
    wanted = smaller(ceil_div(threads, product(batch)), most)
    if isinstance(spec, ThinSpec):
        if spec.right == "depth":  # Narrower pieces read just as well, and even out the threads.
            wanted = larger(wanted, rows * columns * depth // _THIN_PIECE_WORK)
        width = smaller(round_up(ceil_div(columns, wanted), 16), matmul_thin.MAX_COLUMNS)
        block = (rows, width, depth)
    else:
        block = _tiled_block(rows, columns, depth, wanted, itemsize, target)
    counts = ceil_div(rows, block[0]), ceil_div(columns, block[1])
    operand_words: list[Any] = []
    for view in (left, right):
        slot, start = locate(view.node)
        strides = (0, 0) if node.detail and view is left else view.access.strides[-2:]
        operand_words += [slot, start + view.access.offset * itemsize, *strides]
    words = [*Words(epilogue, len(batch), rows, columns, depth, *block, *counts, *operand_words)]
    if node.detail:
        words += [each for pair in zip(left.shape[1:], left.access.strides[1:]) for each in pair]
    for dim in reversed(range(len(batch))):
        words += [batch[dim], left.access.strides[dim], right.access.strides[dim]]
    return spec, product((*batch, *counts)), words


def _choose(node: Node) -> ThinSpec | TiledSpec:
    left, right = node.operands
    element, rows = elements.register_type(node.dtype), node.shape[-2]
    right_kind = _contiguous_dim(right.shape, right.access.strides, {-1: "columns", -2: "depth"})
    if node.detail:
        depth_rank = len(left.shape) - 1 - node.detail
        return TiledSpec(element, "windows", right_kind, node.detail, depth_rank)
    left_kind = _contiguous_dim(left.shape, left.access.strides, {-1: "depth", -2: "rows"})
    streams = right_kind == "columns" or right_kind == left_kind == "depth"
    if streams and rows <= FEW_ROWS and same(rows, hint(rows)):
        return ThinSpec(element, hint(rows), right_kind)
    return TiledSpec(element, left_kind, right_kind)


def _contiguous_dim(shape: tuple[Int, ...], strides: tuple[Int, ...], names: dict[int, str]) -> str:
    """A dim of size 1 is contiguous too, but a longer one is of more use."""
    for values in (strides, shape):
        for dim, name in names.items():
            if same(values[dim], 1):
                return name
    return "neither"


def _tiled_block(
    rows: Int, columns: Int, depth: Int, wanted: Int, itemsize: int, target: Target
) -> tuple[Int, Int, Int]:
    tile_rows = matmul_tiled.tile_rows(target)
    tile_columns = matmul_tiled.VECTORS_ACROSS * target.vector_bytes // itemsize
    block_depth = ceil_div(depth, ceil_div(depth, matmul_tiled.MAX_DEPTH))
    fitting = matmul_tiled.BLOCK_BYTES // itemsize // block_depth
    widest = smaller(fitting, _MAX_BLOCK_COLUMNS * 4 // itemsize) // tile_columns * tile_columns
    # Cutting columns costs no extra packing, so do that first, while the blocks stay wide enough.
    least = ceil_div(columns, widest)
    across = smaller(round_up(least, wanted), ceil_div(columns, 4 * tile_columns))
    width = round_up(ceil_div(columns, larger(across, least)), tile_columns)
    # Then cut rows: finely if the packed columns can be kept, and else only as much as is needed.
    can_keep = smaller(matmul_tiled.KEPT_BYTES // itemsize // (depth * width), 1)
    fine = ceil_div(rows * width * depth, _FINE_PIECE_WORK) * can_keep
    down = larger(ceil_div(rows, _MAX_BLOCK_ROWS), ceil_div(wanted, ceil_div(columns, width)))
    # A short matrix gets blocks of half the usual height, or it would give too few to share out.
    most = larger(rows // _MIN_BLOCK_ROWS, smaller(2 * rows // _MIN_BLOCK_ROWS, _FEW_BLOCKS))
    down = larger(down, smaller(fine, most))
    return round_up(ceil_div(rows, down), tile_rows), width, block_depth
