"""A program at particular sizes on one GPU: the calls that queue its work."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from rushlight._backends.cuda import cublas, cudnn, driver, launches, lowering, nvrtc, products
from rushlight._backends.cuda.lowering import BUFFER_ALIGNMENT, Loop, Multiply, Program, Routine
from rushlight._compiler.access import Access
from rushlight._compiler.nodes import Node, View
from rushlight._compiler.symbols import round_up
from rushlight._core import dtypes
from rushlight._core.counters import counts


@functools.lru_cache(maxsize=2048)
def _kernel(gpu: driver.Gpu, source: str) -> Any:
    counts["KernelCompile"] += 1
    return gpu.load(nvrtc.cubin(source, gpu.architecture))


def _launch(gpu: driver.Gpu, table: int, loop: Loop, words: list[int]) -> driver.Call:
    kernel = _kernel(gpu, loop.source)
    if loop.spec is None:
        return gpu.launch(kernel, 1, 1, [table, *words])
    blocks, threads, team = launches.launch_for(loop.spec, words[: loop.spec.rank], loop.ordered)
    return gpu.launch(kernel, blocks, threads, [table, team, *words])


class _Operand(NamedTuple):
    slot: int
    offset: int  # In bytes.
    span: int
    dtype: dtypes.dtype

    @property
    def room(self) -> int:
        """For a copy that is aligned as this is."""
        return round_up(self.span * self.dtype.itemsize + products.ALIGNMENT, BUFFER_ALIGNMENT)


class _LibraryCall(NamedTuple):
    engine: cublas.Multiplier | cudnn.Engine
    operands: list[_Operand]
    results: list[int]  # Their offsets in the arena.


def _product(gpu: driver.Gpu, what: Multiply, words: list[int], tf32: bool) -> _LibraryCall:
    batch, rows, depth, columns, start = words[:5]
    given = [words[at : at + 4] for at in range(5, len(words), 4)]
    shapes = (rows, depth), (depth, columns)
    left, right = (
        cublas.layout_of(what.dtype, shape, by_columns, *operand[1:])
        for shape, by_columns, operand in zip(shapes, what.by_columns, given)
    )
    stride = rows * columns * (batch > 1)
    result = cublas.layout_of(what.result, (rows, columns), False, start, columns, stride)
    tf32 = tf32 and what.may_use_tf32 and what.dtype is dtypes.float32
    problem = cublas.Problem(batch, left, right, result, len(given) > 2, tf32)
    spans = left.span(batch), right.span(batch), columns
    operands = [_Operand(x[0], x[1], span, what.dtype) for x, span in zip(given, spans)]
    return _LibraryCall(cublas.multiplier(gpu, problem), operands, [start])


def _routine(gpu: driver.Gpu, what: Routine, words: list[int]) -> _LibraryCall:
    each, count = len(words) // len(what.dtypes), what.operand_count
    arrays, places = [], []
    for dtype, at in zip(what.dtypes, range(0, len(words), each)):
        slot, offset, *dims = words[at : at + each]
        rank = len(dims) // 2
        arrays.append(cudnn.Array(dtype, tuple(dims[:rank]), tuple(dims[rank:])))
        places.append(_Operand(slot, offset, arrays[-1].span, dtype))
    problem = cudnn.Problem(what.how, tuple(arrays[:count]), tuple(arrays[count:]))
    results = [place.offset for place in places[count:]]
    return _LibraryCall(cudnn.engine(gpu, problem), places[:count], results)


class Sized:
    def __init__(
        self,
        gpu: driver.Gpu,
        table: int,
        program: Program,
        words: list[int],
        tf32: bool,
        earlier: Sized | None,
    ) -> None:
        """Steps whose words are as in ``earlier`` are kept, as most are when a length grows."""
        self._gpu, self._table, self._arena = gpu, table, program.arena_slot
        self.places = [step.place for step in program.steps]
        self._words: list[list[int]] = [words[step.words] for step in program.steps]
        self._steps: list[_LibraryCall | driver.Call] = [
            earlier._steps[at]
            if earlier is not None and earlier._words[at] == own
            else self._bind(step.what, own, tf32)
            for at, (step, own) in enumerate(zip(program.steps, self._words))
        ]
        self._library_calls = [each for each in self._steps if isinstance(each, _LibraryCall)]
        read = {operand.slot for each in self._library_calls for operand in each.operands}
        self.library_slots = sorted(read - {self._arena})

    def _bind(
        self, what: Loop | Multiply | Routine, words: list[int], tf32: bool
    ) -> _LibraryCall | driver.Call:
        if isinstance(what, Multiply):
            return _product(self._gpu, what, words, tf32)
        if isinstance(what, Routine):
            return _routine(self._gpu, what, words)
        return _launch(self._gpu, self._table, what, words)

    def staging_bytes(self, moving: Collection[int]) -> int:
        """Return the most that one library call needs for copies of its moving operands."""
        needs = (
            sum(operand.room for operand in each.operands if operand.slot in moving)
            for each in self._library_calls
        )
        return BUFFER_ALIGNMENT + max(needs, default=0)

    def calls(
        self, addresses: Sequence[int], moving: Collection[int] = (), free: int = 0
    ) -> list[list[driver.Call]]:
        """Return each step's calls. Moving operands are copied into the arena, from ``free`` on."""
        return [
            self._call_library(each, addresses, moving, round_up(free, BUFFER_ALIGNMENT))
            if isinstance(each, _LibraryCall)
            else [each]
            for each in self._steps
        ]

    def _call_library(
        self, call: _LibraryCall, addresses: Sequence[int], moving: Collection[int], free: int
    ) -> list[driver.Call]:
        copies, found, arena = [], [], addresses[self._arena]
        for each in call.operands:
            if each.slot in moving:
                place = free + each.offset % products.ALIGNMENT  # The engine was chosen for that.
                copies.append(self._copy(each, place))
                found.append(arena + place)
                free += each.room
            else:
                found.append(addresses[each.slot] + each.offset)
        return copies + call.engine.calls(found, [arena + each for each in call.results])

    def _copy(self, operand: _Operand, to: int) -> driver.Call:
        dtype, shape = operand.dtype, (operand.span,)
        old, new = (Node("empty", dtype, shape) for _ in range(2))
        kernel = products.copy_of(View(old, dtype, shape, Access((1,))), new, Access((1,)))
        locate = {old: (operand.slot, operand.offset), new: (self._arena, to)}.__getitem__
        return _launch(self._gpu, self._table, *lowering.loop_for(kernel, locate, 0))
