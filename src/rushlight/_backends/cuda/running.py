"""Queue one run of a program on a GPU: launch by launch, or as a graph if it has repeated."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._backends.cuda import driver, loops, replay_rules, settings
from rushlight._backends.cuda.lowering import Program
from rushlight._backends.cuda.sized import Sized
from rushlight._core.counters import counts
from rushlight._core.memo import Recent

_TABLE_BYTES = 2**20  # On each side of its first slot.
_FLAGS = [0] * loops.FLAG_WORDS
_Slots = Callable[[int], list[int]]  # Given the arena's address, what each slot points to.


@dataclass
class _Known:
    sized: Sized
    history: replay_rules.History | None = None
    graph: driver.Call | None = None


class Runner:
    """What a GPU's runs share. They never overlap, so one table and one arena serve all graphs."""

    def __init__(self, gpu: driver.Gpu) -> None:
        self.gpu, self._memory = gpu, gpu.reserve(2 * _TABLE_BYTES)
        self.table: int = self._memory.ptr + _TABLE_BYTES
        self._known, self._latest = Recent(), Recent()
        self._arena: Any = None
        self._arena_bytes = 0

    def release_graphs(self) -> None:
        for each in self._known.values():
            each.graph = None
        self._arena, self._arena_bytes = None, 0

    def find(self, program: Program, words: bytes) -> _Known:
        key = (program, words, settings.tf32)
        if (known := self._known.find(key)) is None:
            numbers = np.frombuffer(words, np.int64).tolist()
            earlier = self._latest.find((program, settings.tf32))
            sized = Sized(self.gpu, self.table, program, numbers, settings.tf32, earlier)
            self._latest.keep((program, settings.tf32), sized, replay_rules.MAX_GRAPHS)
            known = self._known.keep(key, _Known(sized), replay_rules.MAX_GRAPHS)
        return known

    def graph_for(self, known: _Known, slots: _Slots, nbytes: int) -> tuple[Any, Any] | None:
        """Note a run. Return the graph that replays it and its arena, if the rules allow one."""
        sized = known.sized
        addresses = slots(0)
        read = {slot: addresses[slot] for slot in sized.library_slots}
        known.history = history = replay_rules.after(known.history, read)
        if not history.is_settled:
            known.graph = None
        if known.graph is None:
            needed = nbytes + sized.staging_bytes(history.moving)
            if not replay_rules.is_replayed(
                history, len(sized.places), needed, self.gpu.total_bytes
            ):
                return None
            if needed > self._arena_bytes:
                self.release_graphs()
                self._arena, self._arena_bytes = self.gpu.allocate(needed), needed
            calls = sized.calls(slots(self._arena.ptr), history.moving, nbytes)
            known.graph = self.gpu.capture(itertools.chain.from_iterable(calls))
            counts["GraphCapture"] += 1
        return known.graph, self._arena


runner = functools.cache(Runner)


class Launches:
    """Making this allocates and compiles. No tensor changes until ``finish``."""

    def __init__(
        self,
        gpu: driver.Gpu,
        program: Program,
        words: bytes,
        arena_bytes: int,
        addresses: list[int],
        pack_table: Callable[[int], bytes],
        is_timed: bool,
    ) -> None:
        """``pack_table`` takes the arena's address. A timed run has an event after each step."""
        self._gpu, self._runner, self._has_flags = gpu, runner(gpu), program.has_flags
        fixed = len(words) - 8 * len(program.start_slots)
        self._known = known = self._runner.find(program, words[:fixed])
        self._events: list[Any] = []
        bases = np.array([*addresses, 0, 0])[program.start_slots]
        before = [*(bases + np.frombuffer(words[fixed:], np.int64)).tolist(), *_FLAGS]

        def slots(arena: int) -> list[int]:
            return [*addresses, arena, *before]  # Negative slots count from the end, as in a list.

        replayed = None if is_timed else self._runner.graph_for(known, slots, arena_bytes)
        if replayed is None:
            self._arena = gpu.allocate(arena_bytes)
            steps = known.sized.calls(slots(self._arena.ptr))
            calls = self._timed(steps) if is_timed else list(itertools.chain.from_iterable(steps))
        else:
            calls, self._arena = [replayed[0]], replayed[1]
            counts["GraphReplay"] += 1
        self._calls = [self._upload(before, pack_table(self._arena.ptr)), *calls]
        self._statuses: list[int | None] = []

    def _upload(self, before: list[int], table: bytes) -> driver.Call:
        if max(8 * len(before), len(table)) > _TABLE_BYTES:
            raise NotImplementedError("a plan has too many tensors and numbers for its table")
        self._table = np.frombuffer(np.array(before, np.int64).tobytes() + table, np.uint8)
        return self._gpu.upload(self._runner.table - 8 * len(before), self._table)

    def _timed(self, steps: list[list[driver.Call]]) -> list[driver.Call]:
        calls = [self._mark()]
        pairs = zip(self._known.sized.places, steps)
        for _, parts in itertools.groupby(pairs, operator.itemgetter(0)):
            calls += [*(call for _, part in parts for call in part), self._mark()]
        return calls

    def _mark(self) -> driver.Call:
        self._events.append(self._gpu.event())
        return functools.partial(self._events[-1].record, self._gpu.stream)

    def finish(self) -> tuple[bool, bool]:
        """Queue what is left. Return whether a watch spoke, and whether a check failed.

        No Python runs between two calls, so an interrupt can land only inside one of cuDNN's. That
        is then made again, which is safe, since it does not read what it writes.
        """
        self._statuses.extend(map(operator.call, self._calls[len(self._statuses) :]))
        driver.check_statuses(self._statuses)
        if not self._has_flags:
            return False, False
        flags = np.empty(loops.FLAG_WORDS, np.int64)
        suspect, stopped = self._gpu.download(self._runner.table - flags.nbytes, flags)
        return bool(suspect), bool(stopped)

    def milliseconds(self) -> list[float]:
        """Return the device's time before a timed run's first step, and after each."""
        return [self._gpu.milliseconds(self._events[0], each) for each in self._events]
