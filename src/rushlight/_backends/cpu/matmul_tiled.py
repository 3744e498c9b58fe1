"""The general matrix product: register tiles over a packed block of the right operand.

The packed block stays in the second-level cache while strips of the left operand pass over it from
the first. A thread keeps what it has packed for its next piece, so pieces can be short and threads
finish together.

A left operand with contiguous rows is read in place. Edge tiles are computed whole, on
repeated rows and zero columns, and the epilogue ignores the excess. The windows of a convolution
are read in place too, through two small tables: where each row starts, and where along it each
step of depth lies.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import CACHE_LINE, I64, Type, Value, Variable
from rushlight._backends.cpu.matmul import Piece

Along = Callable[[Value], Value]

VECTORS_ACROSS = 2
STRIPS_PER_PACK = 8  # Of the left operand: enough to use whole cache lines of a transposed one.
PACKED_STRIP_LANES = 8
BLOCK_BYTES = 192 * 1024  # One block of depth of the packed right operand.
KEPT_BYTES = 2 * 1024 * 1024  # All of its blocks, if they are to be kept.
MAX_DEPTH = 384
_UNROLL = 4
_LINES_AHEAD = 8  # Of a transposed left operand, whose lines are too far apart for the prefetcher.
_PACKED_LEFT_BYTES = STRIPS_PER_PACK * PACKED_STRIP_LANES * MAX_DEPTH * 8


class TiledSpec(NamedTuple):
    element: str
    left: str  # Which dim is contiguous: "depth", "rows" or "neither"; or else "windows".
    right: str  # "columns", "depth" or "neither".
    row_rank: int = 0  # Of windows.
    depth_rank: int = 0


def tile_rows(target: Target) -> int:
    """As many as leave registers for the operands, and no more than a packed strip holds."""
    return 6 if target.registers == 16 else PACKED_STRIP_LANES


def generate(spec: TiledSpec, target: Target) -> str:
    generator = _Tiled(spec, target)
    generator.emit()
    return generator.module()


class _Tiled(Piece):
    def __init__(self, spec: TiledSpec, target: Target) -> None:
        super().__init__(spec.element, target, spec.row_rank + spec.depth_rank)
        self.spec = spec
        self.tile_rows, self.tile_columns = tile_rows(target), VECTORS_ACROSS * self.lanes
        # After the word that says whose columns these are.
        self.kept = self.scratch.at("i8", CACHE_LINE)
        self.packed_left = self.kept.at("i8", KEPT_BYTES)
        # Windows are never packed, so their tables can take that place.
        self.depth_table, self.row_table = self.packed_left, self.packed_left.at("i64", MAX_DEPTH)
        self.sums = self.packed_left.at("i8", _PACKED_LEFT_BYTES)
        self.sums_stride = self.given.block_columns + self.tile_columns  # Off a power of two.

    def emit(self) -> None:
        f, given, rank = self.f, self.given, self.spec.row_rank
        fits = given.depth * given.block_columns <= KEPT_BYTES // self.itemsize
        keeps = fits & (given.blocks_down > 1)
        is_packed = keeps & f.word(self.scratch, 0).equals(self.stack + 1)
        f.store(self.stack + 1, self.scratch)
        row_dims, depth_dims = self.window_dims[:rank], self.window_dims[rank:]
        if row_dims:
            _tabulate(self.row_table, row_dims, self.row, self.height)
        with f.count_up(0, given.depth, given.block_depth) as start:
            depth = self.least(given.block_depth, given.depth - start)
            if depth_dims:
                _tabulate(self.depth_table, depth_dims, start, depth)
            self.packed_right = self.at(self.kept, f.select(keeps, start * given.block_columns, 0))
            with f.when(~is_packed):
                self._pack_right(self.at(self.right, start * given.right_depth_stride), depth)
            left = self.at(self.left, start * given.left_depth_stride)
            with f.count_up(0, self.height, self.tile_rows) as row:
                self._strip(left, row, start, depth)

    def _strip(self, left: Value, row: Value, start: Value, depth: Value) -> None:
        f, given = self.f, self.given
        rows, step = self._left_rows(left, row, depth)
        # With one block of depth, every strip is finished at once and can use the same memory.
        own = f.select(given.depth > given.block_depth, row, 0)
        sums = self.at(self.sums, own * self.sums_stride)
        with f.count_up(0, self.width, self.tile_columns) as column:
            if self.spec.left == "depth":
                self._prefetch_next_strip(left, row, column // self.tile_columns, depth)
            panel = self.at(self.packed_right, column * depth)
            self._tile(rows, step, panel, depth, self.at(sums, column), start > 0)
        with f.when((start + depth).equals(given.depth)):
            self.finish(row, self.least(self.height - row, self.tile_rows), sums, self.sums_stride)

    def _prefetch_next_strip(self, left: Value, row: Value, turn: Value, depth: Value) -> None:
        """Ask for one row with each tile, so that the requests are spread out."""
        f = self.f
        start = self.at(left, (row + self.tile_rows + turn) * self.given.left_row_stride)
        with f.when(turn < self.tile_rows), f.count_up(0, depth * self.itemsize, CACHE_LINE) as at:
            f.prefetch(start.at("i8", at))

    def _left_rows(self, left: Value, row: Value, depth: Value) -> tuple[list[Value], Along]:
        """Return where each row of a strip starts, and how to find a step of depth along it."""
        rows = (self.least(row + each, self.height - 1) for each in range(self.tile_rows))
        if self.spec.left == "depth":
            return [self.at(left, each * self.given.left_row_stride) for each in rows], lambda k: k
        if self.spec.left == "windows":
            starts = [self.at(left, self.f.word(self.row_table, each)) for each in rows]
            return starts, lambda k: self.f.word(self.depth_table, k)
        strip = row // self.tile_rows % STRIPS_PER_PACK
        with self.f.when(strip.equals(0)):
            self._pack_left(left, row, depth)
        packed = self.at(self.packed_left, strip * depth * PACKED_STRIP_LANES)
        starts = [self.at(packed, each) for each in range(self.tile_rows)]
        return starts, lambda k: k * PACKED_STRIP_LANES

    def _tile(
        self,
        rows: list[Value],
        step: Along,
        panel: Value,
        depth: Value,
        sums: Value,
        resumed: Value,
    ) -> None:
        f, across = self.f, range(VECTORS_ACROSS)
        totals = [self.zeros(VECTORS_ACROSS) for _ in rows]
        places = [
            (total, self.at(sums, self.sums_stride * down + along * self.lanes))
            for down, row in enumerate(totals)
            for along, total in enumerate(row)
        ]

        def accumulate(k: Value) -> None:
            line, shift = self.at(panel, k * self.tile_columns), step(k)
            right = [f.load(self.vector, self.at(line, along * self.lanes)) for along in across]
            for row, row_totals in zip(rows, totals):
                left = f.load(Type(self.element), self.at(row, shift)).spread(self.lanes)
                for total, vector in zip(row_totals, right):
                    self.add_product(total, left, vector)

        whole = depth & -_UNROLL
        with f.count_up(0, whole, _UNROLL) as k:
            for ahead in range(_UNROLL):
                accumulate(k + ahead)
        with f.count_up(whole, depth) as k:
            accumulate(k)
        with f.when(resumed):
            for total, place in places:
                total.set(total.get() + f.load(self.vector, place))
        for total, place in places:
            f.store(total.get(), place)

    def _load_across(
        self, start: Value, stride: Value | None, lanes: int, mask: Value | None
    ) -> Value:
        """Load elements that are neighbours, or ``stride`` apart."""
        if stride is not None:
            start = self.at(start, self.f.lane_numbers(lanes) * stride)
        return self.f.load(Type(self.element, lanes), start, mask)

    def _pack_left(self, left: Value, row: Value, depth: Value) -> None:
        """Lay the next few strips out as [strip][depth][row]."""
        f, given, lanes = self.f, self.given, PACKED_STRIP_LANES
        stride = None if self.spec.left == "rows" else given.left_row_stride
        most = (STRIPS_PER_PACK - 1) * self.tile_rows + lanes  # Each strip loads a whole vector.
        count = self.least(given.rows - self.row - row, most)
        whole = count.equals(most)
        for condition, masked in ((whole, False), (~whole, True)):
            with f.when(condition), f.count_up(0, depth) as k:
                line = self.at(left, k * given.left_depth_stride + row * given.left_row_stride)
                later = self.at(line, given.left_depth_stride * _LINES_AHEAD)
                for at in range(0, most * self.itemsize + CACHE_LINE // 2, CACHE_LINE):
                    f.prefetch(later.at("i8", at))
                for strip in range(STRIPS_PER_PACK):
                    first = strip * self.tile_rows
                    mask = f.first_lanes(count - first, lanes) if masked else None
                    source = self.at(line, first if stride is None else stride * first)
                    place = self.at(self.packed_left, (depth * strip + k) * lanes)
                    f.store(self._load_across(source, stride, lanes, mask), place)

    def _pack_right(self, right: Value, depth: Value) -> None:
        """Lay the block out as [panel][depth][column]."""
        if self.spec.right == "depth":
            self._pack_transposing(right, depth)
            return
        f, given, lanes = self.f, self.given, self.tile_columns
        stride = None if self.spec.right == "columns" else given.right_column_stride

        def copy(column: Value, mask: Value | None) -> None:
            with f.count_up(first, self.least(first + 8, depth)) as k:
                source = self.at(
                    right, k * given.right_depth_stride + column * given.right_column_stride
                )
                place = self.at(self.packed_right, column * depth + k * lanes)
                f.store(self._load_across(source, stride, lanes, mask), place)

        with f.count_up(0, depth, 8) as first:  # A few rows at a time keeps both sides streaming.
            f.in_vectors(0, self.width, lanes, copy)

    def _pack_transposing(self, right: Value, depth: Value) -> None:
        f, side = self.f, min(self.lanes, 32 // self.itemsize)
        padded = (self.width + (self.tile_columns - 1)) & -self.tile_columns

        def transpose(k: Value, mask: Value | None) -> None:
            square = [f.load(Type(self.element, side), self.at(each, k), mask) for each in sources]
            for offset, vector in enumerate(_transposed(square)):
                place = self.at(panel, (k + offset) * self.tile_columns)
                if mask is None:
                    f.store(vector, place)
                else:
                    with f.when(k + offset < depth):
                        f.store(vector, place)

        with f.count_up(0, padded, side) as column:
            columns = [self.least(column + each, self.width - 1) for each in range(side)]
            sources = [self.at(right, each * self.given.right_column_stride) for each in columns]
            within = column & (self.tile_columns - 1)
            panel = self.at(self.packed_right, (column - within) * depth + within)
            f.in_vectors(0, depth, side, transpose)


def _tabulate(table: Value, dims: list[tuple[Value, Value]], first: Value, count: Value) -> None:
    """List the positions of ``count`` elements of a strided array, from its ``first`` onwards."""
    f, (length, step) = table.function, dims[-1]
    done = Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:  # One turn for each run along the last dim: dividing is slow.
        go_on_if(done.get() < count)
        rest, indices = first + done.get(), []
        for size, _ in dims[:0:-1]:
            indices.append(rest % size)
            rest = rest // size
        indices.append(rest)
        start = sum(index * stride for index, (_, stride) in zip(indices, dims[::-1]))
        run = f.intrinsic("smin", length - indices[0], count - done.get())
        with f.count_up(0, run) as at:
            f.store(start + at * step, table.at("i64", done.get() + at))
        done.set(done.get() + run)


def _transposed(rows: list[Value]) -> list[Value]:
    """Transpose a square by swapping its off-diagonal blocks, at every size of block."""
    side, rows = len(rows), list(rows)
    block = side // 2
    while block:
        low = [lane + side - block if lane & block else lane for lane in range(side)]
        high = [lane + block for lane in low]
        for at in (each for each in range(side) if not each & block):
            first, second = rows[at], rows[at + block]
            rows[at], rows[at + block] = first.shuffled(second, low), first.shuffled(second, high)
        block //= 2
    return rows
