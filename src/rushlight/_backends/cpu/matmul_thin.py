"""Products with only a few rows, which are bound by memory: the right operand is read in place.

It is read as a few long streams, far apart, which is what hardware prefetchers follow best.
Prefetch instructions only slow that down.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import Value, Variable
from rushlight._backends.cpu.matmul import Format, Piece
from rushlight._backends.cpu.tiles import multiply_add

_STREAMS = 4
MAX_COLUMNS = 4096  # In one piece, so that the sums stay in cache.


class ThinSpec(NamedTuple):
    format: Format
    rows: int
    right: str  # Which dim is contiguous: "across", or "depth" if the left operand's is too.


def generate(spec: ThinSpec, target: Target) -> str:
    generator = _Thin(spec, target)
    if spec.right == "depth":
        generator.emit_dot_products()
    else:
        generator.emit_scaled_rows()
    generator.finish(0, spec.rows, generator.scratch, generator.stride)
    return generator.module()


class _Thin(Piece):
    def __init__(self, spec: ThinSpec, target: Target) -> None:
        super().__init__(spec.format, target)
        self.stride = self.given.block_columns + self.lanes  # Room for a last, whole vector.
        self.rows = range(spec.rows)
        self.sums = [self.at(self.scratch, self.stride * row) for row in self.rows]

    def emit_dot_products(self) -> None:
        """Each column of the right operand is contiguous: take several side by side."""
        f, together = self.f, _STREAMS if len(self.rows) <= 2 else _STREAMS // 2
        rows = [self.left.at(row, 0) for row in self.rows]

        def accumulate(k: Value, mask: Value | None) -> None:
            lefts = [self.left.along(each, k, self.lanes, mask) for each in rows]
            for source, column_totals in zip(sources, totals):
                right = self.right.along(source, k, self.lanes, mask)
                for total, left in zip(column_totals, lefts):
                    total.set(multiply_add(left, right, total.get()))

        part = (self.width + (together - 1)) // together
        with f.count_up(0, part) as first:
            columns = [f.least(first + part * each, self.width - 1) for each in range(together)]
            sources = [self.right.at(column, 0) for column in columns]
            totals = [[Variable(f.constant(self.vector, 0)) for _ in rows] for _ in columns]
            f.in_vectors(0, self.depth, self.lanes, accumulate)
            for column, column_totals in zip(columns, totals):
                for sums, total in zip(self.sums, column_totals):
                    f.store(total.get().folded(operator.add), self.at(sums, column))

    def emit_scaled_rows(self) -> None:
        """Each row of the right operand is contiguous: add several at a time to the sums."""
        f, together = self.f, _STREAMS
        with f.count_up(0, self.width, self.lanes) as column:
            for sums in self.sums:
                f.store(f.constant(self.vector, 0), self.at(sums, column))
        part = self.depth // together
        with f.count_up(0, part) as k:
            self._add_rows([k + part * each for each in range(together)])
        with f.count_up(part * together, self.depth) as k:
            self._add_rows([k])

    def _add_rows(self, ks: list[Value]) -> None:
        f, itemsize = self.f, self.right.format.dtype.itemsize
        sources = [self.right.at(0, k) for k in ks]
        scales = [[self.left.load(self.left.at(row, k)) for k in ks] for row in self.rows]

        def add(column: Value, mask: Value | None) -> None:
            places = (source.at("i8", column * itemsize) for source in sources)
            rights = [self.right.load(place, self.lanes, mask) for place in places]
            for sums, row_scales in zip(self.sums, scales):
                total = f.load(self.vector, self.at(sums, column))
                for scale, right in zip(row_scales, rights):
                    total = multiply_add(right, scale, total)
                f.store(total, self.at(sums, column))

        f.in_vectors(0, self.width, self.lanes, add)
