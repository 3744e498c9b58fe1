"""The plan cache: find or compile the program for a batch, and run it.

A plan is keyed by the forms of the calls, their wiring, and which values are kept or expendable.
Under one key there may be a few variants, each with a ``bind`` function that accepts some sizes.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import gc
import itertools
import operator
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends import cpu
from rushlight._backends.cuda import settings
from rushlight._backends.loop_specs import Table
from rushlight._backends.threads import get_num_threads
from rushlight._compiler import symbols, tracing
from rushlight._compiler.kernels import Kernel
from rushlight._compiler.memory import Schedule
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import Int
from rushlight._core import devices, dtypes
from rushlight._core.counters import counts
from rushlight._core.graph import Call, Value
from rushlight._core.layout import Layout, packed
from rushlight._core.memo import Recent
from rushlight._runtime.batches import Batch
from rushlight._runtime.observers import Report
from rushlight._runtime.recipes import CONSTANTS, Recipe

_MAX_KEYS, _MAX_VARIANTS, _MAX_BINDINGS, _MAX_FORMS = 256, 16, 64, 16384


class Plan:
    """A compiled batch. Its table points to inputs, outputs, arena and flag, then scalars."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        trace, _, scalar_types, schedule = recipe.compile()
        table = table_for(recipe.recording, schedule)
        self.program = program = _lower(recipe, schedule, table)
        self.kernel_count = sum(isinstance(step, Kernel) for step in schedule.steps)
        self.step_count = len(schedule.steps)
        self.copies = schedule.copies
        self.reused_inputs = [buffer.input for buffer in schedule.outputs]
        codes = "".join("d" if each is dtypes.float64 else "q" for each in scalar_types)
        self.pack_table = struct.Struct(f"{table.first_scalar}q{codes}").pack
        self._leaders = operator.itemgetter(*recipe.leaders)
        self._prepare_binding(trace, program.words, [program.arena_bytes, program.most_pieces])
        program.words = []  # They would keep the whole trace alive.
        program.arena_bytes = program.most_pieces = 0

    def _prepare_binding(self, trace: symbols.Trace, words: list[Int], extras: list[Int]) -> None:
        varying = [(at, x) for at, x in enumerate(words) if type(x) is symbols.Symbol]
        distinct = {word.name: word for _, word in varying}
        numbers = {name: number for number, name in enumerate(distinct)}
        self._bind = trace.compile([*distinct.values(), *extras])
        self._template = np.array([symbols.hint(word) for word in words], np.int64)
        self._places = np.array([at for at, _ in varying], np.intp)
        self._picks = np.array([numbers[word.name] for _, word in varying], np.intp)

    def bind(self, integers: tuple[int, ...]) -> Binding | None:
        if self._leaders(integers) != integers or (found := self._bind(integers)) is None:
            return None
        words = self._template.copy()
        words[self._places] = np.array(found, np.int64)[self._picks]
        arena = packed(devices.CPU, dtypes.uint8, (found[-2],))
        return Binding(self, words.tobytes(), arena, found[-1] > 1, integers)


def table_for(recording: tracing.Recording, schedule: Schedule) -> Table:
    arena = recording.input_count + len(recording.kept)

    def locate(node: Node) -> tuple[int, Int]:
        buffer = schedule.buffers[node]
        if buffer.input is not None:
            return buffer.input, 0
        if buffer.output is not None:
            return recording.input_count + buffer.output, 0
        return arena, buffer.offset

    return Table(locate, arena, arena + 2)


def _lower(recipe: Recipe, schedule: Schedule, table: Table) -> Any:
    if not recipe.recording.is_on_gpu:
        return cpu.lower(schedule, table, recipe.threads)
    from rushlight._backends.cuda import lowering

    return lowering.lower(schedule, table, settings.ordered)


class Binding(NamedTuple):
    """A plan at particular sizes."""

    plan: Plan
    program: bytes
    arena: Layout
    parallel: bool
    integers: tuple[int, ...]


@dataclass
class _Variants:
    plans: list[Plan] = field(default_factory=list)
    leaders: Sequence[int] = ()

    def bind(self, batch: Batch, integers: tuple[int, ...], report: Report | None) -> Binding:
        for plan in reversed(self.plans):
            if binding := plan.bind(integers):
                counts["CachedCompile"] += 1
                return binding
        counts["UncachedCompile"] += 1
        if report is not None:
            report.compiled = True
            report.earlier = recipes()
        # Integers share a symbol only if they have been equal every time, so a coincidence, such
        # as a length that happens to be the number of heads, costs one variant at most.
        first: dict[tuple[int, int], int] = {}
        pairs = enumerate(zip(self.leaders or itertools.repeat(0), integers))
        self.leaders = leaders = [first.setdefault(pair, at) for at, pair in pairs]
        recording = tracing.Recording(batch.calls, batch.wiring, batch.kept, len(batch.inputs))
        with _without_collections():
            plan = Plan(Recipe(recording, batch.expendable, integers, leaders, get_num_threads()))
        self.plans = [*self.plans[1 - _MAX_VARIANTS :], plan]
        binding = plan.bind(integers)
        assert binding is not None
        return binding


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Planning makes many objects that live until it ends. Searching them took a third of it."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


_variants, _bindings, _forms = Recent(), Recent(), Recent()


def recipes() -> list[Recipe]:
    """Return what each cached plan was compiled from, the longest unused first."""
    return [plan.recipe for each in _variants.values() for plan in each.plans]


def forget() -> None:
    _variants.clear()
    _bindings.clear()


def _describe(call: Call) -> object:
    """Forms are interned as bare objects, which hash far faster than what they stand for."""
    form, call.integers = tracing.describe(call), tracing.integers_of(call)
    call.form = _forms.find(form) or _forms.keep(form, object(), _MAX_FORMS)
    return call.form


def find_binding(batch: Batch, report: Report | None) -> Binding:
    sizes = tuple([each.layout.nbytes for each in batch.inputs])
    setting = ("cuda", settings.ordered) if batch.device._is_gpu else get_num_threads()
    structure = (batch.wiring, batch.kept, batch.expendable, setting)
    exact = (batch.calls, sizes, structure)
    if binding := _bindings.find(exact):
        counts["CachedCompile"] += 1
        return binding
    key = (tuple([call.form or _describe(call) for call in batch.calls]), structure)
    integers = tuple(itertools.chain(CONSTANTS, sizes, *[call.integers for call in batch.calls]))
    variants = _variants.find(key) or _variants.keep(key, _Variants(), _MAX_KEYS)
    return _bindings.keep(exact, variants.bind(batch, integers, report), _MAX_BINDINGS)


def address_of(value: Value) -> int:
    if not value.address:
        assert value.data is not None
        value.address = cpu.address(value.data)
    return value.address


class Run:
    """One execution of a plan. Making it allocates; nothing changes until ``start``."""

    def __init__(self, batch: Batch, report: Report | None) -> None:
        self.batch, self.binding = batch, find_binding(batch, report)
        plan, inputs = self.binding.plan, batch.inputs
        wanted = [
            (batch.values[at].layout, slot) for at, slot in zip(batch.kept, plan.reused_inputs)
        ]
        cpu.expect(
            self.binding.arena.nbytes + sum([x.nbytes for x, slot in wanted if slot is None])
        )
        self.results = [
            cpu.allocate(layout) if slot is None else _reusing(inputs[slot], layout)
            for layout, slot in wanted
        ]
        self.arena = cpu.allocate(self.binding.arena)
        addresses = [x.address or address_of(x) for x in (*inputs, *self.results, self.arena)]
        self.status, self.flag = ctypes.c_int64(0), ctypes.c_int64(0)  # A watch sets the flag.
        self.table = plan.pack_table(*addresses, ctypes.addressof(self.flag), *batch.scalars)

    def start(self, report: Report | None) -> None:
        counts["KernelLaunch"] += self.binding.plan.kernel_count
        counts["CopyForWrite"] += self.binding.plan.copies
        ticks = None
        if report is not None:
            report.binding, report.planned = self.binding, time.time_ns()
            report.ticks = ticks = array.array("q", bytes(8 + 8 * self.binding.plan.step_count))
        cpu.run(self.binding.program, self.table, self.binding.parallel, self.status, ticks)

    @property
    def completed(self) -> bool:
        """Runs whatever an interrupt has left, since half a plan cannot be undone."""
        if cpu.is_paused(self.status):
            cpu.run(self.binding.program, self.table, self.binding.parallel, self.status)
        return self.status.value == cpu.COMPLETED and not self.flag.value

    def commit(self) -> None:
        for at, result in zip(self.batch.kept, self.results):
            value = self.batch.values[at]
            if value.data is None:
                value.address, value.lease = result.address, result.lease
                value.data = result.data


def _reusing(old: Value, layout: Layout) -> Value:
    data = old.data
    if old.layout is not layout:
        data = np.ndarray(layout.shape, layout.dtype._numpy, data)
    value = Value(layout, data)
    value.address, value.lease = address_of(old), old.lease
    return value
