"""Choose a product's driver, and cut it into pieces that fit the caches and suit the threads."""

from __future__ import annotations

from rushlight._backends.cpu import matmul_thin, matmul_tiled, tiles
from rushlight._backends.cpu.host import Target, cache_bytes
from rushlight._backends.cpu.matmul import Format, Words
from rushlight._backends.cpu.matmul_packing import PackSpec
from rushlight._backends.cpu.matmul_thin import ThinSpec
from rushlight._backends.cpu.matmul_tiled import TiledSpec
from rushlight._backends.cpu.scheduler import Launch
from rushlight._backends.loop_specs import Locate
from rushlight._compiler.nodes import Node, View
from rushlight._compiler.products import FEW_ROWS
from rushlight._compiler.symbols import (
    Int,
    ceil_div,
    hint,
    is_constant,
    larger,
    product,
    round_up,
    same,
    smaller,
)
from rushlight._core import dtypes

_MIN_BLOCK_ROWS = 48
_MAX_BLOCK_BYTES_ACROSS = 2048
_FEW_BLOCKS = 6
# These set the order of additions, so they are the same whatever the caches.
_BLOCK_DEPTH, _CHANNELS_AT_ONCE = 384, 16
_MIN_PIECE_WORK, _THIN_PIECE_WORK, _FINE_PIECE_WORK = 2**16, 2**18, 2**21  # Multiply-adds.

Place = tuple[int, Int]  # A slot and an offset.


def choose(node: Node, target: Target) -> ThinSpec | TiledSpec:
    left, right = node.operands
    format, rows, right_kind = Format(left.dtype), node.shape[-2], _kind(right, -1, -2)
    vectors = _vectors_across(hint(node.shape[-1]), format, target)
    if row_rank := node.detail.window_rows:
        depth_rank = len(left.shape) - (len(right.shape) - 2) - row_rank
        left_kind = _window_kind(node, depth_rank)
        return TiledSpec(format, left_kind, right_kind, vectors, row_rank, depth_rank)
    left_kind = _kind(left, -2, -1)
    streams = right_kind == "across" or right_kind == left_kind == "depth"
    if streams and rows <= FEW_ROWS and same(rows, hint(rows)):
        return ThinSpec(format, hint(rows), right_kind)
    paired = left.dtype is dtypes.bfloat16 and target.multiplies_pairs and left.shape[-1] % 2 == 0
    return TiledSpec(Format(left.dtype, paired), left_kind, right_kind, vectors)


def _vectors_across(columns: int, format: Format, target: Target) -> int:
    """Either width is right for any size, and gives the same bits, so this choice has no guard."""
    usual = tiles.tile_columns(target, format.wide.itemsize)
    wastes_little = 15 * round_up(columns, 2 * usual) <= 16 * round_up(columns, usual)
    return tiles.WIDE_VECTORS if target.likes_wide_tiles and wastes_little else tiles.VECTORS_ACROSS


def _kind(view: View, across: int, depth: int) -> str:
    """A dim of size 1 is contiguous too, but a longer one is of more use."""
    names = {across: "across", depth: "depth"}
    for values in (view.access.strides, view.shape):
        for dim in (-1, -2):
            if same(values[dim], 1):
                return names[dim]
    return "neither"


def _window_kind(node: Node, depth_rank: int) -> str:
    left = node.operands[0]
    strides, taps = left.access.strides, product(left.shape[len(left.shape) - depth_rank + 1 :])
    if is_constant(strides[-1], 1):
        return "depth"
    if is_constant(strides[-depth_rank], 1) and node.detail.part_depth is None:
        return "channels" if taps <= _BLOCK_DEPTH else "neither"
    return "across" if is_constant(strides[-depth_rank - 1], 1) else "neither"


def plan(
    node: Node,
    spec: ThinSpec | TiledSpec,
    epilogue: int,
    locate: Locate,
    target: Target,
    threads: int,
    packed: Place | None = None,
) -> Launch:
    """Return the step, but for its epilogue's words.

    ``packed`` is where a step of ``plan_packing`` has left the right operand.
    """
    left, right = node.operands
    *batch, depth, columns = right.shape
    rows, steps = product(node.shape[len(batch) : -1]), 1 + spec.format.paired
    depth, part, matrices = depth // steps, depth // steps, product(batch)
    if node.detail.part_depth is not None:
        part, matrices = node.detail.part_depth // steps, product(batch[1:])
    # How many pieces each matrix should give.
    most = ceil_div(rows * columns * part, _MIN_PIECE_WORK)
    wanted = smaller(ceil_div(threads, product(batch)), most)
    if isinstance(spec, ThinSpec):
        block = _thin_block(spec, rows, columns, part, wanted)
    else:
        block_depth = _block_depth(spec, left, part)
        block = _tiled_block(spec, rows, columns, part, block_depth, wanted, target)
    counts = ceil_div(rows, block[0]), ceil_div(columns, block[1])
    left_words = _operand_words(left, -2, -1, spec.format, locate)
    right_words = _operand_words(right, -1, -2, spec.format, locate)
    if packed is not None:
        assert isinstance(spec, TiledSpec)
        line = spec.vectors * target.vector_bytes
        spec = spec._replace(right="packed")
        right_words = [*packed, depth * spec.format.wide.itemsize, line]
    dims: list[Int] = []
    itemsize = left.dtype.itemsize
    if node.detail.window_rows:
        left_words[2:] = 0, 0
        for size, stride in list(zip(left.shape, left.access.strides))[len(batch) :]:
            dims += [size, stride * itemsize]
    for dim in reversed(range(len(batch))):
        dims += [batch[dim], *(each.access.strides[dim] * itemsize for each in node.operands)]
    sizes = (len(batch), rows, columns, depth, part, matrices)
    words = Words._make([epilogue, *sizes, *block, *counts, *left_words, *right_words])
    return Launch(spec, product((*batch, *counts)), [*words, *dims])


def packed_bytes(node: Node, spec: TiledSpec, target: Target) -> Int:
    (depth, columns), itemsize = node.operands[1].shape[-2:], spec.format.wide.itemsize
    columns = round_up(columns, tiles.tile_columns(target, itemsize, spec.vectors))
    return depth // (1 + spec.format.paired) * columns * itemsize


def plan_packing(
    node: Node, spec: TiledSpec, packed: Place, locate: Locate, target: Target
) -> Launch:
    """Return the step that packs all of a right operand, which has no batch."""
    right, format = node.operands[1], spec.format
    depth, columns = right.shape[-2] // (1 + format.paired), right.shape[-1]
    width = 4 * tiles.tile_columns(target, format.wide.itemsize)
    pieces = ceil_div(columns, width)
    sizes, block = (0, 1, columns, depth, depth, 1), (1, width, depth, 1, pieces)
    operands = [*packed, 0, 0, *_operand_words(right, -1, -2, format, locate)]
    words = Words._make([0, *sizes, *block, *operands])
    return Launch(PackSpec(format, spec.right, spec.vectors), pieces, list(words))


def _operand_words(
    view: View, across: int, depth: int, format: Format, locate: Locate
) -> list[Int]:
    (slot, start), strides, itemsize = locate(view.node), view.access.strides, view.dtype.itemsize
    start = start + view.access.offset * itemsize
    return [slot, start, strides[across] * itemsize, strides[depth] * format.step_bytes]


def _thin_block(
    spec: ThinSpec, rows: Int, columns: Int, depth: Int, wanted: Int
) -> tuple[Int, ...]:
    if spec.right == "depth":  # Narrower pieces read just as well, and even out the threads.
        wanted = larger(wanted, rows * columns * depth // _THIN_PIECE_WORK)
    return rows, smaller(round_up(ceil_div(columns, wanted), 16), matmul_thin.MAX_COLUMNS), depth


def _block_depth(spec: TiledSpec, left: View, depth: Int) -> Int:
    if spec.left != "channels":
        return ceil_div(depth, ceil_div(depth, _BLOCK_DEPTH))
    channels = left.shape[-spec.depth_rank]
    taps = depth // channels
    fitting = _BLOCK_DEPTH // taps
    whole_lines = fitting // _CHANNELS_AT_ONCE * _CHANNELS_AT_ONCE
    return smaller(larger(whole_lines, smaller(fitting, _CHANNELS_AT_ONCE)), channels) * taps


def _tiled_block(
    spec: TiledSpec, rows: Int, columns: Int, depth: Int, step: Int, wanted: Int, target: Target
) -> tuple[Int, ...]:
    itemsize = spec.format.wide.itemsize
    tile_rows = tiles.tile_rows(target, spec.vectors)
    tile_columns = tiles.tile_columns(target, itemsize, spec.vectors)
    # The rest of the cache is for the left operand, the sums and the epilogue.
    room = min(cache_bytes() // 2, matmul_tiled.KEPT_BYTES)
    fitting = smaller(room // step, _MAX_BLOCK_BYTES_ACROSS) // itemsize
    widest = larger(fitting // tile_columns, 1) * tile_columns
    # Cutting columns costs no extra packing, so do that first, while the blocks stay wide enough.
    least = ceil_div(columns, widest)
    across = smaller(
        round_up(least, wanted), ceil_div(columns, 4 * tiles.tile_columns(target, itemsize))
    )
    width = round_up(ceil_div(columns, larger(across, least)), tile_columns)
    # Then cut rows: finely if the packed columns can be kept, and else only as much as is needed.
    can_keep = smaller(matmul_tiled.KEPT_BYTES // itemsize // (depth * width), 1)
    fine = ceil_div(rows * width * depth, _FINE_PIECE_WORK) * can_keep
    down = larger(ceil_div(rows, matmul_tiled.MAX_ROWS), ceil_div(wanted, ceil_div(columns, width)))
    # A short matrix gets blocks of half the usual height, or it would give too few to share out.
    most = larger(rows // _MIN_BLOCK_ROWS, smaller(2 * rows // _MIN_BLOCK_ROWS, _FEW_BLOCKS))
    down = larger(down, smaller(fine, most))
    return round_up(ceil_div(rows, down), tile_rows), width, step
