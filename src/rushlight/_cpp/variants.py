"""Compile one recording into a *variant*: a plan that is right wherever its guards hold."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight._backends.cpu import lowering
from rushlight._backends.loop_specs import Table
from rushlight._compiler import pipeline, symbols, tracing
from rushlight._compiler.nodes import Node
from rushlight._core import dtypes, shapes
from rushlight._core.dynamic import Dynamic, hint, symbol_of
from rushlight._core.graph import Call, Value
from rushlight._core.layout import Layout, strided
from rushlight._core.prims import Array
from rushlight._cpp.arithmetic import Assembler, Instruction, Opcode
from rushlight._cpp.objects import Image
from rushlight._cpp.recorder import Recorder
from rushlight._runtime import plans
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


@dataclass
class Variant:
    """Its numbers are registers. With a ``failure``, the model raises that.

    ``sources`` alone number the inputs and weights, or are ``~`` a constant's place in the image.
    """

    arithmetic: Assembler
    failure: str = ""
    words: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    scalars: list[int] = field(default_factory=list)
    arena_bytes: int = 0
    most_pieces: int = 0
    outputs: list[tuple[dtypes.dtype, list[int]]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    def fields(self) -> list[Any]:
        """In the order in which ``program.hpp`` reads them."""
        code = [number for each in self.arithmetic.instructions for number in each]
        numbers = [self.words, self.sources, self.scalars, self.arena_bytes, self.most_pieces]
        return [code, self.failure, *numbers, [("", *each) for each in self.outputs], self.checks]


@formula(lambda x: Signature(x.shape, x.dtype, [x.dtype]), widens=False)
def packed_copy(x: Array) -> Array:
    return x


@dataclass
class _Program(lowering.Program):
    """Its code stays as text, for an object file."""

    image: Any = None
    checks: list[Node] = field(default_factory=list)

    def address_of(self, spec: Any) -> Any:
        return Instruction(Opcode.Function, self.image.function(spec))

    def loop_driver(self) -> Any:
        return Instruction(Opcode.Function, self.image.function(None))

    def add_check(self, flag: Node, table: Table) -> None:
        self.checks.append(flag)
        words = [*table.locate(flag), table.first_scalar - 1, len(self.checks)]
        self.add_step(Instruction(Opcode.Checker), 1, words)


def compile_variant(
    recorder: Recorder,
    results: Sequence[Tensor],
    trace: symbols.Trace,
    threads: symbols.Symbol,
    image: Image,
) -> Variant:
    """``results`` come from ``packed_copy``."""
    outputs = [each._storage.value for each in results]
    values, leaves = recorder.needed_for([*outputs, *recorder.checks])
    places = {value: ~slot for slot, value in enumerate(leaves)}
    places |= {value: at for at, value in enumerate(values)}
    operands = [each for value in values for each in value.inputs if each is not None]
    wiring = [places[each] for each in operands if type(each) is Value]
    calls = [_at_example_sizes(value.call) for value in values]
    recording = tracing.Recording(calls, wiring, [places[x] for x in outputs], len(leaves))
    integers = [each.layout.nbytes for each in leaves]
    integers += [each for value in values for each in tracing.integers_of(value.call)]
    graph, scalar_types = tracing.trace(recording, [*map(symbol_of, integers)])
    schedule = pipeline.schedule(graph, frozenset())
    program = _Program(target=image.target, image=image)
    lowering.lower(schedule, plans.table_for(recording, schedule), threads, program)
    numbers = [symbol_of(each) for each in operands if type(each) is not Value]
    sizes = [[*map(symbol_of, each._layout.shape)] for each in results]
    arithmetic = Assembler(trace)
    register = arithmetic.register
    return Variant(
        arithmetic,
        words=[*map(register, program.words)],
        sources=[
            recorder.sources[x] if x.data is None else ~image.constant(x.data) for x in leaves
        ],
        scalars=[_scalar(arithmetic, *pair) for pair in zip(numbers, scalar_types, strict=True)],
        arena_bytes=register(program.arena_bytes),
        most_pieces=register(program.most_pieces),
        outputs=[(x.dtype, [*map(register, shape)]) for x, shape in zip(results, sizes)],
        checks=[_complaint(values[each.call]) for each in program.checks],
    )


def _at_example_sizes(call: Call) -> Call:
    """The passes take sizes from their integers. A call tells them only which are 0 or 1."""

    def number(size: Any) -> int:
        return hint(size) if size > 1 else int(size > 0)  # The comparisons leave guards.

    def plain(layout: Any) -> Any:
        if type(layout) is not Layout:
            return int if layout is Dynamic else layout
        shape = tuple(map(number, layout.shape))
        strides = tuple(number(step) if n > 1 else 0 for n, step in zip(shape, layout.strides))
        return strided(layout.device, layout.dtype, shape, strides, hint(layout.offset))

    options = {name: _with_symbols(value) for name, value in call.options.items()}
    layouts = plain(call.result), plain(call.layout), plain(call.target)
    return Call(call.formula, tuple(map(plain, call.operands)), call.casts, options, *layouts)


def _with_symbols(option: Any) -> Any:
    if type(option) in (tuple, shapes.Size):
        return tuple(map(_with_symbols, option))
    return symbol_of(option)


def _scalar(arithmetic: Assembler, number: Any, dtype: dtypes.dtype) -> int:
    if dtype is dtypes.int64:
        return arithmetic.register(number)
    if type(number) is symbols.Symbol:
        return arithmetic.register(Instruction(Opcode.ToDouble, arithmetic.register(number)))
    return arithmetic.register(dtype._numpy.type(number).view("i8"))


def _complaint(check: Value) -> str:
    options, name = check.call.options, check.call.formula.name
    cause = {
        "index_check": "an index is out of bounds",
        "divisor_check": "an integer is divided by zero",
    }
    what = (
        options.get("complaint")
        or f"{options.get('op', name)}: {cause.get(name, 'a value is invalid')}"
    )
    # The path of the machine that exported the model is of no use where it runs.
    return f"{what} (the op was called at {os.path.basename(check.site)})"
