"""What the drivers of matrix products share. Each is compiled once for a kind of operands.

A driver leaves finished blocks in its thread's scratch memory and calls the epilogue, an ordinary
loop kernel, while they are in cache. So a new epilogue never recompiles a product. The order of
additions depends on the sizes alone, not on how the work is shared.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._backends.cpu import elements, ir
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import I32, I64, POINTER, VOID, Function, Type, Value, Variable
from rushlight._backends.cpu.scheduler import DRIVER_PARAMETERS
from rushlight._core import dtypes


class Words(NamedTuple):
    """A driver's first words. Strides are in bytes.

    Then come (size, stride) for each dim of a left operand of windows; (size, left stride, right
    stride) for each batch dim, innermost first; and the epilogue's words.
    """

    epilogue: Any
    batch_rank: Any
    rows: Any
    columns: Any
    depth: Any
    part_depth: Any  # The outermost batch index chooses this much of the depth,
    part_matrices: Any  # and changes after this many matrices.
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
    right_column_stride: Any
    right_depth_stride: Any


class Format(NamedTuple):
    """How operands lie in memory. Half types are summed in float32."""

    dtype: dtypes.dtype
    paired: bool = False  # Two steps of depth count as one, and share the 32 bits of a lane.

    @property
    def wide(self) -> dtypes.dtype:
        return dtypes.widened(self.dtype)

    @property
    def step_bytes(self) -> int:
        """Of one step of depth, where that is contiguous."""
        return self.dtype.itemsize * (1 + self.paired)


@dataclass
class Operand:
    """A piece's part of one operand. "Across" is along the left's rows, or the right's columns."""

    start: Value
    stride: Value
    depth_stride: Value
    format: Format
    target: Target

    def at(self, index: Any, k: Any) -> Value:
        return self.start.at("i8", self.stride * index + self.depth_stride * k)

    def load(self, pointer: Value, lanes: int = 0, mask: Value | None = None) -> Value:
        """Load elements as the dtype that they are summed in."""
        dtype, wide = self.format.dtype, self.format.wide
        loaded = pointer.function.load(Type(elements.memory_type(dtype), lanes), pointer, mask)
        return elements.cast(loaded, dtype, wide, self.target)

    def along(self, start: Value, k: Value, lanes: int, mask: Value | None) -> Value:
        """Load steps of a depth that is contiguous."""
        pointer = start.at("i8", k * self.format.step_bytes)
        if self.format.paired:
            return start.function.load(Type("float", lanes), pointer, mask)
        return self.load(pointer, lanes, mask)

    def across(self, start: Value, lanes: int, mask: Value | None, contiguous: bool) -> Value:
        """Load one step of depth from several rows or columns."""
        f = start.function
        pointer = start if contiguous else start.at("i8", f.lane_numbers(lanes) * self.stride)
        if not self.format.paired:
            return self.load(pointer, lanes, mask)
        low, high = (
            f.load(Type("i16", lanes), each, mask).convert("zext", "i32")
            for each in (pointer, pointer.at("i8", self.depth_stride >> 1))
        )
        return (low | (high << 16)).bits_as("float")


def batch_shifts(index: Value, words: Value, rank: Value, count: int) -> list[Value]:
    """Return where one matrix lies in each of ``count`` operands.

    ``words`` has, for each batch dim from the innermost, its size and each operand's stride.
    """
    f = index.function
    rest, shifts = Variable(index), [Variable(f.constant(I64, 0)) for _ in range(count)]
    with f.count_up(0, rank * (count + 1), count + 1) as at:
        size = f.word(words, at)
        for which, shift in enumerate(shifts, 1):
            shift.set(shift.get() + rest.get() % size * f.word(words, at + which))
        rest.set(rest.get() // size)
    return [shift.get() for shift in shifts]


class Piece:
    """The start of every driver: finds one block of one matrix of the batch."""

    def __init__(self, format: Format, target: Target, window_rank: int = 0) -> None:
        self.f = f = Function("kernel", I32, DRIVER_PARAMETERS)
        self.element, self.itemsize = elements.register_type(format.wide), format.wide.itemsize
        self.lanes = target.vector_bytes // self.itemsize
        self.vector = Type(self.element, self.lanes)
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
        self.first_step = self.batch // given.part_matrices * given.part_depth
        self.height = f.least(given.block_rows, given.rows - self.row)
        self.width = f.least(given.block_columns, given.columns - self.column)
        self.depth = f.least(given.part_depth, given.depth - self.first_step)
        left, right = batch_shifts(self.batch, batch_words, given.batch_rank, 2)
        self.left = self._operand(given[-8:-4], left, self.row, format, target)
        self.right = self._operand(given[-4:], right, self.column, format, target)

    def _operand(
        self, words: tuple[Value, ...], shift: Value, first: Value, format: Format, target: Target
    ) -> Operand:
        slot, offset, stride, depth_stride = words
        shift = shift + offset + first * stride + self.first_step * depth_stride
        start = self.f.word(self.table, slot, POINTER).at("i8", shift)
        return Operand(start, stride, depth_stride, format, target)

    def at(self, pointer: Value, index: Any) -> Value:
        return pointer.at(self.element, index)

    def finish(self, first_row: Any, count: Any, tile: Value, stride: Value) -> None:
        """Hand finished rows of this block to the epilogue."""
        row = self.batch * self.given.rows + self.row + first_row
        block = (row, row + count, self.column, self.column + self.width, tile, stride)
        self.f.call(self.epilogue, VOID, self.epilogue_words, self.table, *block)

    def module(self) -> str:
        return ir.module(self.f)
