"""Products with only a few rows, which are bound by memory: the right operand is read in place.

It is read as a few long streams, far apart, which is what hardware prefetchers follow best.
Prefetch instructions only slow that down.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import Type, Value
from rushlight._backends.cpu.matmul import Piece

_STREAMS = 4
MAX_COLUMNS = 4096  # In one piece, so that the sums stay in cache.


class ThinSpec(NamedTuple):
    element: str
    rows: int
    right: str  # Which dim is contiguous: "columns", or "depth" if the left operand's is too.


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
        super().__init__(spec.element, target)
        self.stride = self.given.block_columns + self.lanes  # Room for a last, whole vector.
        self.lefts = [self.at(self.left, self.given.left_row_stride * x) for x in range(spec.rows)]
        self.sums = [self.at(self.scratch, self.stride * row) for row in range(spec.rows)]

    def emit_dot_products(self) -> None:
        """Each column of the right operand is contiguous: take several side by side."""
        f, together = self.f, _STREAMS if len(self.lefts) <= 2 else _STREAMS // 2

        def accumulate(k: Value, mask: Value | None) -> None:
            lefts = [f.load(self.vector, self.at(each, k), mask) for each in self.lefts]
            for source, column_totals in zip(sources, totals):
                right = f.load(self.vector, self.at(source, k), mask)
                for total, left in zip(column_totals, lefts):
                    self.add_product(total, left, right)

        part = (self.width + (together - 1)) // together
        with f.count_up(0, part) as first:
            columns = [self.least(first + part * each, self.width - 1) for each in range(together)]
            sources = [self.at(self.right, x * self.given.right_column_stride) for x in columns]
            totals = [self.zeros(len(self.lefts)) for _ in columns]
            f.in_vectors(0, self.given.depth, self.lanes, accumulate)
            for column, column_totals in zip(columns, totals):
                for sums, total in zip(self.sums, column_totals):
                    f.store(total.get().folded(operator.add), self.at(sums, column))

    def emit_scaled_rows(self) -> None:
        """Each row of the right operand is contiguous: add several at a time to the sums."""
        f, together = self.f, _STREAMS
        with f.count_up(0, self.width, self.lanes) as column:
            for sums in self.sums:
                f.store(f.constant(self.vector, 0), self.at(sums, column))
        part = self.given.depth // together
        with f.count_up(0, part) as k:
            self._add_rows([k + part * each for each in range(together)])
        with f.count_up(part * together, self.given.depth) as k:
            self._add_rows([k])

    def _add_rows(self, ks: list[Value]) -> None:
        f, given = self.f, self.given
        sources = [self.at(self.right, k * given.right_depth_stride) for k in ks]
        scales = [
            [f.load(Type(self.element), self.at(left, k * given.left_depth_stride)) for k in ks]
            for left in self.lefts
        ]

        def add(column: Value, mask: Value | None) -> None:
            rights = [f.load(self.vector, self.at(source, column), mask) for source in sources]
            for sums, row_scales in zip(self.sums, scales):
                total = f.load(self.vector, self.at(sums, column))
                for scale, right in zip(row_scales, rights):
                    total = f.intrinsic("fmuladd", right, scale, total)
                f.store(total, self.at(sums, column))

        f.in_vectors(0, self.width, self.lanes, add)
