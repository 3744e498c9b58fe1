"""Gather queued values into the parts that key a plan and the data that it runs on."""

from __future__ import annotations

from collections import Counter
from typing import Any

from rushlight._core import refcounts
from rushlight._core.graph import Call, Value


class Batch:
    """``values`` must be the only container of its values, apart from their queue."""

    __slots__ = ("values", "calls", "operands", "wiring", "inputs", "scalars", "kept", "expendable")

    def __init__(self, values: list[Value]) -> None:
        self.values = values
        self.calls: tuple[Call, ...] = tuple([value.call for value in values])
        self.operands: list[Any] = [value.inputs for value in values]
        self.inputs: list[Value] = []
        self.scalars: list[Any] = []
        self.wiring, overwritten = self._wire()
        uses = Counter(self.wiring)
        # A reference that this batch does not account for is a storage's, the tape's or another
        # thread's. Without one, a result need not be stored and an input's buffer can be reused.
        held = enumerate(refcounts.holders(values))
        self.kept = tuple([at for at, count in held if count > uses.get(at, 0) + 1])
        counts = refcounts.holders(self.inputs) if overwritten else []
        self.expendable = tuple(
            [slot for slot in overwritten if counts[slot] == uses[~slot] and self._writable(slot)]
        )

    def _wire(self) -> tuple[tuple[int, ...], list[int]]:
        """Return the wiring, and the slots of the inputs that writes replace."""
        sources = {id(value): at for at, value in enumerate(self.values)}
        wiring, overwritten = [], []
        inputs, scalars = self.inputs, self.scalars
        for call, operands in zip(self.calls, self.operands):
            for operand in operands or ():
                if type(operand) is Value:
                    source = sources.get(id(operand))
                    if source is None:
                        source = sources[id(operand)] = ~len(inputs)
                        inputs.append(operand)
                    wiring.append(source)
                elif operand is not None:
                    scalars.append(operand)
            if call.target is not None and operands and wiring[-1] < 0:
                overwritten.append(~wiring[-1])
        return tuple(wiring), overwritten

    def _writable(self, slot: int) -> bool:
        data = self.inputs[slot].data
        return data is not None and data.flags.writeable

    def is_stale(self) -> bool:
        """Whether a barrier inside this one, in a signal handler say, has already run it."""
        return self.values[0].inputs is None

    def unknown_inputs(self) -> list[Value]:
        return [each for each in self.inputs if each.data is None]
