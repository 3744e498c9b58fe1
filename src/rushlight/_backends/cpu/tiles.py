"""The register tile that matrix products and attention are made of, and transposes in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import Type, Value, Variable

Along = Callable[[Value], Value]
MultiplyAdd = Callable[[Value, Value, Value], Value]

VECTORS_ACROSS, WIDE_VECTORS = 2, 4
MOST_ROWS, SHORT_ROWS = 8, 4  # With fewer than four, each sum would wait for its last addition.
_AHEAD_BYTES = 1024


def tile_rows(target: Target, vectors: int = VECTORS_ACROSS) -> int:
    """As many as leave registers for the operands."""
    return 6 if target.registers == 8 * vectors else MOST_ROWS


def tile_columns(target: Target, itemsize: int, vectors: int = VECTORS_ACROSS) -> int:
    return vectors * target.vector_bytes // itemsize


def multiply_add(left: Value, right: Value, total: Value) -> Value:
    return left.function.intrinsic("fmuladd", left, right, total)


def multiply_add_pairs(left: Value, right: Value, total: Value) -> Value:
    """Each 32 bits of the operands hold two bfloat16s, and both products join that lane's sum."""
    f, pairs = total.function, Type("bfloat", 2 * total.type.lanes)
    operands = (f.emit(pairs, f"bitcast {each} to {pairs}") for each in (left, right))
    return f.call("llvm.x86.avx512bf16.dpbf16ps.512", total.type, total, *operands)


class Tile:
    """A few rows of sums, each a few vectors wide, held in registers."""

    def __init__(
        self,
        vector: Type,
        rows: Sequence[Value],
        add: MultiplyAdd = multiply_add,
        vectors: int = VECTORS_ACROSS,
    ) -> None:
        """``rows`` has the address of each row of the left operand."""
        self.f, self.vector, self.rows, self.add = rows[0].function, vector, rows, add
        zero, self.vectors = self.f.constant(vector, 0), vectors
        self.totals = [[Variable(zero) for _ in range(vectors)] for _ in rows]

    def accumulate(self, depth: Value, shift: Along, line: Along, unroll: int = 1) -> None:
        """Step ``k`` lies ``shift(k)`` bytes along each row, and at ``line(k)`` on the right.

        Unroll only with constant strides: with others, LLVM hoists loads until the sums spill.
        """
        whole = depth & -unroll
        with self.f.count_up(0, whole, unroll) as k:
            for ahead in range(unroll):
                self._step(shift(k + ahead), line(k + ahead))
        if unroll > 1:
            with self.f.count_up(whole, depth) as k:
                self._step(shift(k), line(k))

    def _step(self, shift: Value, line: Value) -> None:
        right = [self.f.load(self.vector, place) for place in self._across(line)]
        if self.vectors == WIDE_VECTORS:  # The hardware does not keep up with so fast a stream.
            for place in self._across(line):
                self.f.prefetch(place.at("i8", _AHEAD_BYTES), locality=3)
        for row, totals in zip(self.rows, self.totals):
            left = self.f.load(Type(self.vector.element), row.at("i8", shift))
            for total, vector in zip(totals, right):
                total.set(self.add(left.spread(self.vector.lanes), vector, total.get()))

    def _across(self, start: Value) -> list[Value]:
        return [start.at(str(self.vector), along) for along in range(self.vectors)]

    def store(self, sums: Value, stride: Any, resumed: Value) -> None:
        """Write the tile out in rows ``stride`` elements apart; if ``resumed``, add it there."""
        places = [
            pair
            for down, totals in enumerate(self.totals)
            for pair in zip(totals, self._across(sums.at(self.vector.element, stride * down)))
        ]
        with self.f.when(resumed):
            for total, place in places:
                total.set(total.get() + self.f.load(self.vector, place))
        for total, place in places:
            self.f.store(total.get(), place)


def square_side(vector: Type) -> int:
    """Wider squares would need more registers, and shuffles that cross more lanes."""
    return min(vector.lanes, 256 // vector.bits)


def transposed(rows: list[Value]) -> list[Value]:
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
