"""Small matrices in a thread's scratch memory: moving them in and out, and multiplying them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._backends.cpu import tiles
from rushlight._backends.cpu.ir import I1, I64, POINTER, VOID, Function, Type, Value


class Matrix(NamedTuple):
    """Rows of contiguous elements. A transposed one swaps the meaning of its two indices."""

    start: Value
    stride: Any  # In bytes, as is the next.
    step: Any

    def at(self, row: Any, column: Any = 0) -> Value:
        return self.start.at("i8", self.stride * row + self.step * column)

    def from_(self, row: Any, column: Any = 0) -> Matrix:
        return self._replace(start=self.at(row, column))

    @property
    def T(self) -> Matrix:
        return Matrix(self.start, self.step, self.stride)


class Blocks:
    """Emits calls of a few helper functions, so that each loop is compiled once.

    Scratch matrices must have room for whole tiles, which are read and written past their edges.
    """

    def __init__(self, f: Function, vector: Type, tile_rows: int) -> None:
        self.f, self.vector, self.tile_rows = f, vector, tile_rows
        self.itemsize = vector.bits // 8
        self.helpers: dict[str, Function] = {}

    def copy(self, source: Matrix, into: Matrix, rows: Any, columns: Any, add: Any = False) -> None:
        """Copy exactly that many elements; with ``add``, add them to what is there."""
        self._call(self._copy, [source, into], [rows, columns], add)

    def transpose(self, source: Matrix, into: Matrix, rows: Any, columns: Any) -> None:
        """Write the transpose of ``source`` in whole squares, with its last row repeated."""
        self._call(self._transpose, [source, into], [rows, columns], False)

    def multiply(
        self, left: Matrix, right: Matrix, into: Matrix, rows: Any, depth: Any, add: Any = False
    ) -> None:
        """Multiply by one tile's width of ``right``. Only ``left`` may be transposed."""
        self._call(self._multiply, [left, right, into], [rows, depth], add)

    def _call(
        self, body: Callable[..., None], matrices: list[Matrix], sizes: list[Any], add: Any
    ) -> None:
        types = [*(POINTER, I64, I64) * len(matrices), I64, I64, I1]
        name = body.__name__.lstrip("_")
        if name not in self.helpers:
            f = self.helpers[name] = Function(name, VOID, types, is_helper=True)
            own = (Matrix(*f.parameters[at : at + 3]) for at in range(0, 3 * len(matrices), 3))
            body(f, *own, *f.parameters[-3:])
        given = [*(part for matrix in matrices for part in matrix), *sizes, add]
        self.f.call(self.helpers[name], VOID, *map(self.f.coerce, given, types))

    def _copy(
        self, f: Function, source: Matrix, into: Matrix, rows: Value, columns: Value, add: Value
    ) -> None:
        def copy(column: Value, mask: Value | None) -> None:
            start, place = (x.at(row).at(self.vector.element, column) for x in (source, into))
            value = f.load(self.vector, start, mask)
            f.store(value + f.load(self.vector, place, mask) if adds else value, place, mask)

        for condition, adds in ((add, True), (~add, False)):  # noqa: B007
            with f.when(condition), f.count_up(0, rows) as row:
                f.in_vectors(0, columns, self.vector.lanes, copy)

    def _transpose(
        self, f: Function, source: Matrix, into: Matrix, rows: Value, columns: Value, _: Value
    ) -> None:
        element, side = self.vector.element, tiles.square_side(self.vector)

        def transpose(column: Value, mask: Value | None) -> None:
            square = [f.load(Type(element, side), x.at(element, column), mask) for x in starts]
            for offset, vector in enumerate(tiles.transposed(square)):
                f.store(vector, into.at(column + offset).at(element, row))

        width = tiles.VECTORS_ACROSS * self.vector.lanes
        with f.count_up(0, (rows + (width - 1)) & -width, side) as row:
            starts = [source.at(f.least(row + each, rows - 1)) for each in range(side)]
            f.in_vectors(0, columns, side, transpose)

    def _multiply(
        self,
        f: Function,
        left: Matrix,
        right: Matrix,
        into: Matrix,
        rows: Value,
        depth: Value,
        add: Value,
    ) -> None:
        with f.count_up(0, rows, self.tile_rows) as row:
            starts = [left.at(f.least(row + each, rows - 1)) for each in range(self.tile_rows)]
            tile = tiles.Tile(self.vector, starts)
            tile.accumulate(depth, lambda k: k * left.step, right.at)
            tile.store(into.at(row), into.stride // self.itemsize, add)
