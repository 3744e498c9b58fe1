"""The general matrix product: register tiles over a packed block of the right operand.

The packed block stays in the second-level cache while strips of the left operand pass over it from
the first. A thread keeps what it has packed for its next piece, so pieces can be short and threads
finish together.

A left operand with contiguous rows is read in place. Edge tiles are computed whole, on repeated
rows and zero columns, and the epilogue ignores the excess. The windows of a convolution are found
through two small tables: where each row starts, and where along it each step of depth lies.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._backends.cpu import matmul_packing, tiles
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import CACHE_LINE, I64, Value, Variable
from rushlight._backends.cpu.matmul import Format, Piece
from rushlight._backends.cpu.matmul_packing import STRIPS_PER_PACK
from rushlight._backends.cpu.tiles import MOST_ROWS, SHORT_ROWS, Along

KEPT_BYTES = 2 * 1024 * 1024  # All blocks of a piece's packed columns, if they are to be kept.
MAX_DEPTH, MAX_ROWS = 1024, 512  # Of a block.
_UNROLL = 4
_PACKED_LEFT_BYTES = STRIPS_PER_PACK * MOST_ROWS * MAX_DEPTH * 8

Dims = list[tuple[Any, Any]]  # Sizes and strides.


class TiledSpec(NamedTuple):
    """``left`` and ``right`` are kinds, as in ``matmul_packing``. ``right`` may be "packed".

    For windows, "across" says that their last dim of rows is contiguous. "channels" says that their
    first dim of depth is; a block then takes a few channels, and visits them tap by tap.
    """

    format: Format
    left: str
    right: str
    vectors: int  # Across a tile.
    row_rank: int = 0  # Of windows.
    depth_rank: int = 0


def generate(spec: TiledSpec, target: Target) -> str:
    generator = _Tiled(spec, target)
    generator.emit()
    return generator.module()


class _Tiled(Piece):
    def __init__(self, spec: TiledSpec, target: Target) -> None:
        super().__init__(spec.format, target, spec.row_rank + spec.depth_rank)
        self.spec = spec
        self.tile_rows = tiles.tile_rows(target, spec.vectors)
        self.tile_columns = spec.vectors * self.lanes
        self.packs_left = spec.left == "across" or (spec.left == "neither" and not spec.row_rank)
        # After the word that says whose columns these are.
        self.kept = self.scratch.at("i8", CACHE_LINE)
        self.packed_left = self.kept.at("i8", KEPT_BYTES)
        self.depth_table = self.packed_left.at("i8", _PACKED_LEFT_BYTES)
        self.line_table = self.depth_table.at("i64", MAX_DEPTH)
        self.row_table = self.line_table.at("i64", MAX_DEPTH)
        self.sums = self.row_table.at("i64", 2 * MAX_ROWS)
        self.sums_stride = self.given.block_columns + self.tile_columns  # Off a power of two.

    def emit(self) -> None:
        f, given = self.f, self.given
        fits = self.depth * given.block_columns <= KEPT_BYTES // self.itemsize
        self.keeps = fits & (given.blocks_down > 1)
        self.is_packed = self.keeps & f.word(self.scratch, 0).equals(self.stack + 1)
        f.store(self.stack + 1, self.scratch)
        if self.spec.row_rank:
            _tabulate(self.row_table, self.window_dims[: self.spec.row_rank], self.row, self.height)
        with f.count_up(0, self.depth, given.block_depth) as start:
            depth = f.least(given.block_depth, self.depth - start)
            if self.spec.row_rank:
                self._tabulate_depth(start, depth)
            panel = self._panels(start, depth)
            row = Variable(f.constant(I64, 0))
            with f.repeat() as go_on_if:
                go_on_if(row.get() < self.height)
                row.set(row.get() + self._strip(row.get(), start, depth, panel))

    def _taps(self) -> Value:
        sizes = (size for size, _ in self.window_dims[self.spec.row_rank + 2 :])
        taps = self.window_dims[self.spec.row_rank + 1][0]
        for size in sizes:
            taps = taps * size
        return taps

    def _tabulate_depth(self, start: Value, depth: Value) -> None:
        dims, zero = self.window_dims[self.spec.row_rank :], self.f.constant(I64, 0)
        if self.spec.left != "channels":
            _tabulate(self.depth_table, dims, self.first_step + start, depth)
            return
        taps = self._taps()
        by_taps = [*dims[1:], (depth // taps, self.itemsize)]
        _tabulate(self.depth_table, by_taps, zero, depth, start // taps * self.itemsize)

    def _panels(self, start: Value, depth: Value) -> Along:
        """Pack a block of the right operand if need be. Return how to find a column's panel."""
        f, lines = self.f, self.tile_columns
        if self.spec.right == "packed":
            first = self.right.at(0, start)
            return lambda column: first.at("i8", column * self.right.stride)
        block = self.at(self.kept, f.select(self.keeps, start * self.given.block_columns, 0))

        def place(column: Value, k: Value) -> Value:
            k = f.word(self.line_table, k) if self.spec.left == "channels" else k
            return self.at(block, column * depth + k * lines)

        with f.when(~self.is_packed):
            if self.spec.left == "channels":
                channels = depth // self._taps()
                dims = [(channels, 1), (self._taps(), channels)]
                _tabulate(self.line_table, dims, f.constant(I64, 0), depth)
            matmul_packing.pack_right(self, self.spec.right, lines, start, depth, place)
        return lambda column: self.at(block, column * depth)

    def _strip(self, row: Value, start: Value, depth: Value, panel: Along) -> Value:
        """Multiply a strip of rows by the block, and return how many rows that was."""
        f, left = self.f, self.height - row
        rows, shift = self._left_rows(row, start, depth)
        is_short = left <= SHORT_ROWS
        if not self.packs_left and self.tile_rows < 2 * SHORT_ROWS:
            is_short = is_short | ((left > self.tile_rows) & (left <= 2 * SHORT_ROWS))
        # With one block of depth, every strip is finished at once and can use the same memory.
        own = f.select(self.depth > self.given.block_depth, row, 0)
        sums = self.at(self.sums, own * self.sums_stride)
        add = tiles.multiply_add_pairs if self.spec.format.paired else tiles.multiply_add
        for condition, count in ((is_short, SHORT_ROWS), (~is_short, self.tile_rows)):
            is_small = count > SHORT_ROWS and count * self.spec.vectors < 16
            unroll = _UNROLL if is_small else 1  # Larger tiles hide the loop.
            with f.when(condition), f.count_up(0, self.width, self.tile_columns) as column:
                if self.spec.left == "depth" and not self.spec.row_rank and count > SHORT_ROWS:
                    self._prefetch_next_strip(row, column // self.tile_columns, start, depth)
                tile = tiles.Tile(self.vector, rows[:count], add, self.spec.vectors)
                tile.accumulate(depth, shift, self._lines_of(panel(column)), unroll)
                tile.store(self.at(sums, column), self.sums_stride, start > 0)
        height = f.least(left, f.select(is_short, f.constant(I64, SHORT_ROWS), self.tile_rows))
        with f.when((start + depth).equals(self.depth)):
            self.finish(row, height, sums, self.sums_stride)
        return height

    def _lines_of(self, panel: Value) -> Along:
        return lambda k: self.at(panel, k * self.tile_columns)

    def _prefetch_next_strip(self, row: Value, turn: Value, start: Value, depth: Value) -> None:
        """Ask for one row with each tile, so that the requests are spread out."""
        f, length = self.f, depth * self.spec.format.step_bytes
        first = self.left.at(row + self.tile_rows + turn, start)
        with f.when(turn < self.tile_rows), f.count_up(0, length, CACHE_LINE) as at:
            f.prefetch(first.at("i8", at))

    def _left_rows(self, row: Value, start: Value, depth: Value) -> tuple[list[Value], Along]:
        """Return where each row of a strip starts, and how to find a step of depth along it."""
        f = self.f
        if self.packs_left:
            return self._packed_rows(row, start, depth), lambda k: k * (MOST_ROWS * self.itemsize)
        rows = [f.least(row + each, self.height - 1) for each in range(self.tile_rows)]
        if self.spec.row_rank:
            starts = [self.left.start.at("i8", f.word(self.row_table, each)) for each in rows]
            return starts, self._window_shift
        starts = [self.left.at(each, start) for each in rows]
        if self.spec.format.step_bytes != self.itemsize:
            starts = matmul_packing.widen_rows(self, starts, depth, self.packed_left)
        return starts, lambda k: k * self.itemsize

    def _window_shift(self, k: Value) -> Value:
        return self.f.word(self.depth_table, k)

    def _packed_rows(self, row: Value, start: Value, depth: Value) -> list[Value]:
        strip, into = row // self.tile_rows % STRIPS_PER_PACK, (self.tile_rows, self.packed_left)
        with self.f.when(strip.equals(0)):
            if self.spec.row_rank:
                rows = self.row_table.at("i64", row), self.height - row
                matmul_packing.pack_window_strips(self, *rows, self._window_shift, depth, *into)
            else:
                matmul_packing.pack_strips(self, self.spec.left, row, start, depth, *into)
        packed = self.at(self.packed_left, strip * depth * MOST_ROWS)
        return [self.at(packed, each) for each in range(self.tile_rows)]


def _tabulate(table: Value, dims: Dims, first: Value, count: Value, origin: Any = 0) -> None:
    """List the positions of ``count`` elements of a strided array, from its ``first`` onwards."""
    f, (length, step) = table.function, dims[-1]
    done = Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:  # One turn for each run along the last dim: dividing is slow.
        go_on_if(done.get() < count)
        indices = (first + done.get()).unravelled([size for size, _ in dims])
        start = sum((index * stride for index, (_, stride) in zip(indices, dims)), origin)
        run = f.least(length - indices[-1], count - done.get())
        with f.count_up(0, run) as at:
            f.store(start + at * step, table.at("i64", done.get() + at))
        done.set(done.get() + run)
