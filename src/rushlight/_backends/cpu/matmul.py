"""Drivers for matrix products. Each is compiled once for a dtype and a kind of operands.

A driver leaves finished blocks in its thread's scratch memory and calls the epilogue, an ordinary
loop kernel, while they are in cache. So a new epilogue never recompiles a product. The order of
additions depends on the sizes alone, not on how the work is shared.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight._backends.cpu import ir
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import I32, I64, POINTER, VOID, Function, Type, Value, Variable
from rushlight._backends.cpu.scheduler import DRIVER_PARAMETERS


class Words(NamedTuple):
    """A driver's first words.

    Then come (size, stride) for each dim of a left operand of windows; (size, left stride, right
    stride) for each batch dim, innermost first; and the epilogue's words.
    """

    epilogue: Any
    batch_rank: Any
    rows: Any
    columns: Any
    depth: Any
    block_rows: Any
    block_columns: Any
    block_depth: Any
    blocks_down: Any
    blocks_across: Any
    left_slot: Any
    left_offset: Any
    left_row_stride: Any
    left_depth_stride: Any
    right_slot: Any
    right_offset: Any
    right_depth_stride: Any
    right_column_stride: Any


class Piece:
    """The start of every driver: finds one block of one matrix of the batch."""

    def __init__(self, element: str, target: Target, window_rank: int = 0) -> None:
        self.f = f = Function("kernel", I32, DRIVER_PARAMETERS)
        self.element = element
        self.itemsize = Type(element).bits // 8
        self.lanes = target.vector_bytes // self.itemsize
        self.vector = Type(element, self.lanes)
        words, self.table, piece, self.scratch = f.parameters
        self.given = given = Words(*(f.word(words, at) for at in range(len(Words._fields))))
        self.epilogue = f.word(words, 0, POINTER)
        places = range(len(given), len(given) + 2 * window_rank, 2)
        self.window_dims = [(f.word(words, at), f.word(words, at + 1)) for at in places]
        batch_words = words.at("i64", places.stop)
        self.epilogue_words = batch_words.at("i64", given.batch_rank * 3)
        self.stack = piece // given.blocks_down  # Neighbouring pieces share their columns.
        self.row = piece % given.blocks_down * given.block_rows
        self.column = self.stack % given.blocks_across * given.block_columns
        self.batch = self.stack // given.blocks_across
        self.height = self.least(given.block_rows, given.rows - self.row)
        self.width = self.least(given.block_columns, given.columns - self.column)
        left, right = self._batch_shifts(batch_words)
        left += self.row * given.left_row_stride
        right += self.column * given.right_column_stride
        self.left = self.at(self._start(given.left_slot, given.left_offset), left)
        self.right = self.at(self._start(given.right_slot, given.right_offset), right)

    def _start(self, slot: Value, offset: Value) -> Value:
        return self.f.word(self.table, slot, POINTER).at("i8", offset)

    def _batch_shifts(self, words: Value) -> list[Value]:
        f = self.f
        rest, shifts = Variable(self.batch), [Variable(f.constant(I64, 0)) for _ in range(2)]
        with f.count_up(0, self.given.batch_rank * 3, 3) as at:
            size = f.word(words, at)
            for which, shift in enumerate(shifts, 1):
                shift.set(shift.get() + rest.get() % size * f.word(words, at + which))
            rest.set(rest.get() // size)
        return [shift.get() for shift in shifts]

    def at(self, pointer: Value, index: Any) -> Value:
        return pointer.at(self.element, index)

    def least(self, first: Any, second: Any) -> Value:
        return self.f.intrinsic("smin", first, second)

    def add_product(self, total: Variable, first: Value, second: Value) -> None:
        total.set(self.f.intrinsic("fmuladd", first, second, total.get()))

    def zeros(self, count: int) -> list[Variable]:
        return [Variable(self.f.constant(self.vector, 0)) for _ in range(count)]

    def finish(self, first_row: Any, count: Any, tile: Value, stride: Value) -> None:
        """Hand finished rows of this block to the epilogue."""
        row = self.batch * self.given.rows + self.row + first_row
        block = (row, row + count, self.column, self.column + self.width, tile, stride)
        self.f.call(self.epilogue, VOID, self.epilogue_words, self.table, *block)

    def module(self) -> str:
        return ir.module(self.f)
