"""Turn a schedule into launches and library calls, whose numbers are bound when sizes are."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends import loop_specs
from rushlight._backends.cuda import loops, products
from rushlight._backends.cuda.products import ALIGNMENT
from rushlight._backends.loop_specs import Locate, LoopSpec, Table
from rushlight._compiler.kernels import Kernel
from rushlight._compiler.memory import Schedule
from rushlight._compiler.nodes import Node, View
from rushlight._compiler.symbols import Int, larger, round_up
from rushlight._core import dtypes, vendor

BUFFER_ALIGNMENT = 256


class Loop(NamedTuple):
    """A generated kernel. Its words are its arguments. Without a spec, it is a check."""

    source: str
    spec: LoopSpec | None = None
    ordered: bool = False


class Multiply(NamedTuple):
    """Words: batch, rows, depth, columns and the result's offset in the arena; and then, for each
    operand and any bias, its slot, its offset in bytes, and its leading and batch strides.
    """

    dtype: dtypes.dtype
    result: dtypes.dtype
    by_columns: tuple[bool, ...]
    may_use_tf32: bool


class Routine(NamedTuple):
    """A call to cuDNN. Words: for each array, its slot, its offset in bytes, sizes and strides."""

    how: vendor.Convolution | vendor.Attention
    dtypes: tuple[dtypes.dtype, ...]  # Of the operands, and then of the results.
    operand_count: int


class Step(NamedTuple):
    what: Loop | Multiply | Routine
    words: slice
    place: int  # Among the schedule's steps.


@dataclass(eq=False)
class Program:
    """Its words are each step's, and then those of its *starts*.

    A start is a number that can change while all sizes stay, as the offset of a minibatch does. It
    gets an entry in the run's table, so that a graph does not freeze it. These entries run back
    from the flags, and each holds the address in a slot plus a word.
    """

    arena_slot: int
    arena_bytes: Int
    ordered: bool
    has_flags: bool = False  # Whether a check or a watch may speak, so that a run must be awaited.
    words: list[Int] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    start_slots: Any = field(default_factory=list)
    most_pieces: Int = 1
    _starts: list[Int] = field(default_factory=list)

    def add(self, place: int, what: Loop | Multiply | Routine, words: list[Int]) -> None:
        self.steps.append(Step(what, slice(len(self.words), len(self.words) + len(words)), place))
        self.words += words

    def add_loop(self, place: int, kernel: Kernel, locate: Locate, table: Table) -> None:
        loop, words = loop_for(kernel, locate, table.first_scalar, self.ordered)
        assert loop.spec is not None
        for step in loop.spec.steps:
            at = step.word
            if step.op in loops.IN_MEMORY:
                words[at : at + 2] = self.address(*words[at : at + 2])
            elif step.op in ("iota", "size"):
                words[at] = self._start(self.arena_slot + 1, words[at])  # That slot holds 0.
        self.add(place, loop, words)

    def address(self, slot: Any, offset: Int, alignment: int = 1) -> list[Int]:
        """Return the two words of an address. They still tell how far it is from being aligned."""
        if isinstance(offset, int) or slot == self.arena_slot:
            return [slot, offset]
        rest = offset % alignment if alignment > 1 else 0
        return [self._start(slot, offset - rest), rest]

    def _start(self, slot: int, number: Int) -> int:
        self.start_slots.append(slot)
        self._starts.append(number)
        return -loops.FLAG_WORDS - len(self._starts)

    def close(self) -> None:
        """Put the starts in the order of the table."""
        self.words += reversed(self._starts)
        self.start_slots, self._starts = np.array(self.start_slots[::-1], np.intp), []


_source = functools.lru_cache(maxsize=2048)(loops.generate)


def loop_for(
    kernel: Kernel, locate: Locate, first_scalar: int, ordered: bool = False
) -> tuple[Loop, list[Int]]:
    spec, words = loop_specs.split(kernel, locate, first_scalar)
    ordered = ordered and any(kernel.instructions("scatter"))
    return Loop(_source(spec, len(words), ordered), spec, ordered), words


def lower(schedule: Schedule, table: Table, ordered: bool) -> Program:
    program = Program(table.arena, schedule.arena_bytes, ordered)
    for place, step in enumerate(schedule.steps):
        if not isinstance(step, Kernel):
            program.add(place, Loop(loops.CHECK), list(table.locate(step)))
        elif step.matmul is not None:
            _add_product(program, place, step, table, schedule.arena_bytes)
        elif step.routine is not None:
            _add_routine(program, place, step, table, schedule.arena_bytes)
        else:
            program.add_loop(place, step, table.locate, table)
        program.has_flags |= not isinstance(step, Kernel) or any(step.instructions("watch"))
    program.close()
    return program


def _with_temporaries(program: Program, nodes: list[Node], table: Table, free: Int) -> Locate:
    """They lie after the arena's own buffers, and last for one step alone."""
    places = {}
    for node in nodes:
        places[node] = table.arena, round_up(free, BUFFER_ALIGNMENT)
        free = places[node][1] + node.nbytes
    program.arena_bytes = larger(program.arena_bytes, free)
    return lambda node: places.get(node) or table.locate(node)


def _add_routine(program: Program, place: int, kernel: Kernel, table: Table, free: Int) -> None:
    node = kernel.routine
    assert node is not None
    result, after = products.rest_of(kernel, 0, lambda node: table.locate(node)[0] == table.arena)
    locate = _with_temporaries(program, [result] * bool(after), table, free)
    arrays = [*node.operands, *(View(result, *each) for each in node.detail.results)]
    words: list[Int] = []
    for each in arrays:
        slot, start = locate(each.node)
        start = start + each.access.offset * each.dtype.itemsize
        words += [*program.address(slot, start, ALIGNMENT), *each.shape, *each.access.strides]
    kinds = tuple(each.dtype for each in arrays)
    program.add(place, Routine(node.detail.how, kinds, len(node.operands)), words)
    for copy in after:
        program.add_loop(place, copy, locate, table)


def _add_product(program: Program, place: int, kernel: Kernel, table: Table, free: Int) -> None:
    found = products.arrange(kernel, lambda node: table.locate(node)[0] == table.arena)
    locate = _with_temporaries(program, found.temporaries, table, free)
    for each in found.before:
        program.add_loop(place, each, locate, table)
    operands = [found.left, found.right, *([found.bias] if found.bias else [])]
    words = [*found.sizes, locate(found.result)[1]]
    for operand in operands:
        slot, start = locate(operand.node)
        start = start + operand.offset * found.dtype.itemsize
        words += [*program.address(slot, start, ALIGNMENT), operand.leading, operand.batch_stride]
    # A convolution's precision is for another switch to give up.
    is_plain = kernel.matmul is not None and not kernel.matmul.detail.window_rows
    by_columns = tuple(each.by_columns for each in operands)
    program.add(place, Multiply(found.dtype, found.result.dtype, by_columns, is_plain), words)
    for each in found.after:
        program.add_loop(place, each, locate, table)
