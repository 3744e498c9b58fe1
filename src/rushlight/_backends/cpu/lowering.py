"""Turn a schedule into a program for the scheduler, generating the machine code that it needs."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

from rushlight._backends import loop_specs
from rushlight._backends.cpu import (
    attention,
    attention_tiled,
    loops,
    matmul_blocking,
    matmul_packing,
    matmul_thin,
    matmul_tiled,
)
from rushlight._backends.cpu.host import Target, host
from rushlight._backends.cpu.jit import Library
from rushlight._backends.cpu.matmul_sharing import PackedCopies
from rushlight._backends.cpu.scheduler import Launch, native
from rushlight._backends.loop_specs import IGNORED, LoopSpec, Table
from rushlight._compiler.kernels import Kernel
from rushlight._compiler.memory import Schedule
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import Int, ceil_div, larger, product, round_up, smaller
from rushlight._core.counters import counts

_GENERATORS: dict[type, Any] = {
    LoopSpec: loops.generate,
    attention.AttentionSpec: attention_tiled.generate,
    matmul_packing.PackSpec: matmul_packing.generate,
    matmul_thin.ThinSpec: matmul_thin.generate,
    matmul_tiled.TiledSpec: matmul_tiled.generate,
}
_MIN_PIECE_WORK = 2**16  # Instructions times elements: a few microseconds.
_PIECES_PER_THREAD = 8
_LINE_ELEMENTS = 16
_TRANSPOSED_STRIP = 64  # Columns whose cache lines are kept for the rows that follow.


@dataclass
class Program:
    target: Target
    words: list[Int] = field(default_factory=list)
    most_pieces: Int = 1
    arena_bytes: Int = 0
    libraries: list[Library] = field(default_factory=list)  # The code lives as long as these do.

    def add_step(
        self, driver: Any, pieces: Int, words: list[Int], is_preparation: bool = False
    ) -> None:
        self.words += [driver, pieces, len(words), int(is_preparation), *words]
        self.most_pieces = larger(self.most_pieces, pieces)

    def launch(self, launch: Launch, is_preparation: bool = False) -> None:
        self.add_step(self.address_of(launch.spec), launch.pieces, launch.words, is_preparation)

    def add_check(self, flag: Node, table: Table) -> None:
        self.add_step(native().check_driver, 1, list(table.locate(flag)))

    def address_of(self, spec: Any) -> Any:
        self.libraries.append(_library(spec, self.target))
        return self.libraries[-1].addresses[0]

    def loop_driver(self) -> Any:
        return native().loop_driver


def source(spec: Any, target: Target) -> str:
    """Return the IR of a module that defines ``kernel``."""
    return _GENERATORS[type(spec)](spec, target)


@functools.lru_cache(maxsize=2048, typed=True)
def _library(spec: Any, target: Target) -> Library:
    counts["KernelCompile"] += 1
    return Library(source(spec, target), ["kernel"])


def lower(
    schedule: Schedule, table: Table, threads: Int, program: Program | None = None
) -> Program:
    program = program or Program(host())
    target, locate = program.target, table.locate
    copies = PackedCopies(schedule, table, target)
    for step in schedule.steps:
        if not isinstance(step, Kernel):
            program.add_check(step, table)
        elif step.attention is not None:
            program.launch(attention.plan(step.attention, locate))
        else:
            spec, words = loop_specs.split(step, locate, table.first_scalar)
            code = program.address_of(spec)
            if step.matmul is None:
                pieces, cuts = _cut(spec, step.shape, threads)
                program.add_step(program.loop_driver(), pieces, [code, *cuts, *words])
                continue
            driver = matmul_blocking.choose(step.matmul, target)
            packing, place = copies.find(step.matmul, driver)
            if packing is not None:
                program.launch(packing, is_preparation=True)
            launch = matmul_blocking.plan(step.matmul, driver, code, locate, target, threads, place)
            program.launch(launch._replace(words=launch.words + words))
    program.words.append(0)
    program.arena_bytes = copies.end
    return program


def _cut(spec: LoopSpec, shape: tuple[Int, ...], threads: int) -> tuple[Int, list[Int]]:
    """Return the number of pieces, and the loop driver's words that describe them."""
    rows = product(shape[: spec.row_rank])
    columns = shape[spec.row_rank] if spec.has_columns else 1
    affordable = ceil_div(product(shape) * len(spec.steps), _MIN_PIECE_WORK)
    wanted = smaller(affordable, threads * _PIECES_PER_THREAD if threads > 1 else 1)
    together = _LINE_ELEMENTS if spec.transposes else 1
    cuts_columns = True
    for step in spec.steps:
        if step.op == "scatter" and spec.rank:
            # Threads cannot meet if they differ along a dim that is not indexed.
            has_own_rows = spec.row_rank and step.strides[0] != IGNORED
            together = product(shape[1 : spec.row_rank]) if has_own_rows else rows
            cuts_columns = step.strides[-1] != IGNORED
            wanted = wanted if has_own_rows else smaller(wanted, threads)
    height = round_up(ceil_div(rows, wanted), together)
    down = ceil_div(rows, height)
    width = round_up(
        ceil_div(columns, larger(wanted // down, 1) if cuts_columns else 1), 2 * _LINE_ELEMENTS
    )
    across = ceil_div(columns, width)
    strip = _TRANSPOSED_STRIP if spec.transposes else width
    return down * across, [rows, columns, height, width, across, strip]
