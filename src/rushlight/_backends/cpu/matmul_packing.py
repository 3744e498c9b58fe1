"""Copy blocks of a product's operands into the order in which register tiles read them.

The right operand becomes [panel][depth][column], and the left one [strip][depth][row]. An operand's
*kind* says which of its dims is contiguous: "depth", "across" or "neither".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight._backends.cpu import tiles
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import CACHE_LINE, I64, Type, Value
from rushlight._backends.cpu.matmul import Format, Piece
from rushlight._backends.cpu.tiles import MOST_ROWS, Along

STRIPS_PER_PACK = 8  # Enough to use whole cache lines of a transposed left operand.
_STEPS_AT_ONCE = 8  # A few rows at a time keeps both the source and the copy streaming.

# From a panel's first column, and a step of depth, to where that line of the panel goes.
Place = Callable[[Value, Value], Value]


class PackSpec(NamedTuple):
    """Packs a whole right operand, for several products. The left one's words say where to."""

    format: Format
    right: str
    vectors: int  # Across a tile.


def generate(spec: PackSpec, target: Target) -> str:
    piece = Piece(spec.format, target)
    columns = spec.vectors * piece.lanes

    def place(column: Value, k: Value) -> Value:
        return piece.at(piece.left.start, (piece.column + column) * piece.depth + k * columns)

    pack_right(piece, spec.right, columns, piece.f.constant(I64, 0), piece.depth, place)
    return piece.module()


def pack_right(
    piece: Piece, kind: str, lanes: int, start: Value, depth: Value, place: Place
) -> None:
    """Pack the piece's columns, ``lanes`` to a panel, for ``depth`` steps from ``start``."""
    if kind == "depth":
        _pack_transposing(piece, lanes, start, depth, place)
        return
    f, right = piece.f, piece.right

    def copy(column: Value, mask: Value | None) -> None:
        with f.count_up(first, f.least(first + _STEPS_AT_ONCE, depth)) as k:
            source = right.at(column, start + k)
            for at in range(0, lanes * right.format.dtype.itemsize, CACHE_LINE):
                f.prefetch(source.at("i8", right.depth_stride * _STEPS_AT_ONCE + at))
            f.store(right.across(source, lanes, mask, kind == "across"), place(column, k))

    with f.count_up(0, depth, _STEPS_AT_ONCE) as first:
        f.in_vectors(0, piece.width, lanes, copy)


def _pack_transposing(piece: Piece, columns: int, start: Value, depth: Value, place: Place) -> None:
    f, right, side = piece.f, piece.right, tiles.square_side(piece.vector)

    def transpose(k: Value, mask: Value | None) -> None:
        square = [right.along(each, k, side, mask) for each in sources]
        for each in sources:
            f.prefetch(each.at("i8", right.stride * side + k * right.format.step_bytes))
        for offset, vector in enumerate(tiles.transposed(square)):
            with f.when(k + offset < depth if mask else None):
                f.store(vector, piece.at(place(column - within, k + offset), within))

    with f.count_up(0, (piece.width + (columns - 1)) & -columns, side) as column:
        sources = [right.at(f.least(column + x, piece.width - 1), start) for x in range(side)]
        within = column & (columns - 1)
        f.in_vectors(0, depth, side, transpose)


def pack_strips(
    piece: Piece, kind: str, row: Value, start: Value, depth: Value, rows: int, packed: Value
) -> None:
    """Pack the left operand's next few strips, which each have ``rows`` rows."""
    f, left = piece.f, piece.left
    most = (STRIPS_PER_PACK - 1) * rows + MOST_ROWS  # Each strip loads a whole vector.
    count = f.least(piece.given.rows - piece.row - row, most)
    whole = count.equals(most)
    for condition, masked in ((whole, False), (~whole, True)):
        with f.when(condition), f.count_up(0, depth) as k:
            line = left.at(row, start + k)
            # The lines are too far apart for the hardware to foresee.
            for at in range(0, most * left.format.dtype.itemsize + CACHE_LINE // 2, CACHE_LINE):
                f.prefetch(line.at("i8", left.depth_stride * _STEPS_AT_ONCE + at))
            stride = left.format.dtype.itemsize if kind == "across" else left.stride
            for strip in range(STRIPS_PER_PACK):
                mask = f.first_lanes(count - strip * rows, MOST_ROWS) if masked else None
                source = line.at("i8", stride * (strip * rows))
                vector = left.across(source, MOST_ROWS, mask, kind == "across")
                f.store(vector, piece.at(packed, (depth * strip + k) * MOST_ROWS))


def pack_window_strips(
    piece: Piece, offsets: Value, count: Value, shift: Along, depth: Value, rows: int, packed: Value
) -> None:
    """Like ``pack_strips``, for ``count`` rows that start at ``offsets`` and mostly adjoin."""
    f, left, together = piece.f, piece.left, 4 * _STEPS_AT_ONCE
    count = f.least(count, STRIPS_PER_PACK * rows)
    with f.count_up(0, depth, together) as first, f.count_up(0, count, rows) as row:
        used = f.first_lanes(f.least(count - row, rows), MOST_ROWS)
        starts = f.load(Type("i64", MOST_ROWS), offsets.at("i64", row), used)
        neighbours = starts.lane(0) + f.lane_numbers(MOST_ROWS) * piece.itemsize
        is_scattered = (starts.differs(neighbours) & used).anywhere()
        strip = piece.at(packed, row // rows * depth * MOST_ROWS)
        for condition, where in ((~is_scattered, starts.lane(0)), (is_scattered, starts)):
            with f.when(condition), f.count_up(first, f.least(first + together, depth)) as k:
                vector = left.load(left.start.at("i8", where + shift(k)), MOST_ROWS, used)
                f.store(vector, piece.at(strip, k * MOST_ROWS))


def widen_rows(piece: Piece, rows: list[Value], depth: Value, packed: Value) -> list[Value]:
    """Copy rows of a half type as floats, and return where the copies start."""
    f, length = piece.f, (depth + piece.lanes) & -piece.lanes
    copies = [piece.at(packed, length * at) for at in range(len(rows))]

    def copy(k: Value, mask: Value | None) -> None:
        for row, place in zip(rows, copies):
            f.store(piece.left.along(row, k, piece.lanes, mask), piece.at(place, k))

    f.in_vectors(0, depth, piece.lanes, copy)
    return copies
