"""Gather queued values into the parts that key a plan and the data that it runs on."""

from __future__ import annotations

import operator
from collections import Counter
from itertools import chain, compress, count, filterfalse, repeat
from typing import Any

from rushlight._core import devices, refcounts
from rushlight._core.graph import Call, Value

_CALL, _INPUTS, _TARGET = map(operator.attrgetter, ("call", "inputs", "target"))


class Batch:
    """``values`` must be the only container of its values, apart from their queue."""

    __slots__ = ("values", "calls", "operands", "wiring", "inputs", "scalars", "kept", "expendable")

    def __init__(self, values: list[Value]) -> None:
        self.values = values
        self.calls: tuple[Call, ...] = tuple(map(_CALL, values))
        self.operands: list[Any] = list(map(_INPUTS, values))
        self.inputs: list[Value]
        self.scalars: list[Any]
        self.wiring, overwritten = self._wire()
        uses = Counter(self.wiring)
        # A reference that this batch does not account for is a storage's, the tape's or another
        # thread's. Without one, a result need not be stored and an input's buffer can be reused.
        others = map(operator.sub, refcounts.holders(values), map(uses.get, count(), repeat(0)))
        self.kept = tuple(compress(count(), map(operator.gt, others, repeat(1))))
        counts = refcounts.holders(self.inputs) if overwritten else []
        self.expendable = tuple(
            [slot for slot in overwritten if counts[slot] == uses[~slot] and self._writable(slot)]
        )

    def _wire(self) -> tuple[tuple[int, ...], list[int]]:
        """Return the wiring, and the slots of the inputs that writes replace."""
        # Every op pays for this, so the loops are all the interpreter's own.
        operands = list(chain.from_iterable(filter(None, self.operands)))
        are_values = list(map(isinstance, operands, repeat(Value)))
        read = list(compress(operands, are_values))
        others = compress(operands, map(operator.not_, are_values))
        self.scalars = [each for each in others if each is not None]
        sources = dict(zip(self.values, count()))
        self.inputs = list(filterfalse(sources.__contains__, dict.fromkeys(read)))
        sources.update(zip(self.inputs, count(-1, -1)))
        writes = compress(self.operands, map(_TARGET, self.calls))
        replaced = [sources[each[-1]] for each in writes if each]
        return tuple(map(sources.__getitem__, read)), [~each for each in replaced if each < 0]

    def _writable(self, slot: int) -> bool:
        value = self.inputs[slot]
        return value.resident is not None or (value.data is not None and value.data.flags.writeable)

    @property
    def device(self) -> devices.device:
        return self.values[0].layout.device

    def is_stale(self) -> bool:
        """Whether a barrier inside this one, in a signal handler say, has already run it."""
        return self.values[0].inputs is None

    def unknown_inputs(self) -> list[Value]:
        return [each for each in self.inputs if each.data is None and each.resident is None]
