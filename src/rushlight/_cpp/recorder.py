"""Run a function on tensors that have no data, and keep the calls that it makes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight._backends import reference
from rushlight._core import devices, dtypes
from rushlight._core.dynamic import Family
from rushlight._core.graph import Call, Value
from rushlight._core.layout import packed
from rushlight._runtime import barrier, observers
from rushlight._runtime.pending import local
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor, on_value


class Recorder:
    """Takes the place of this thread's queue. Only what depends on no source may be read."""

    def __init__(self) -> None:
        self.family = Family()
        self.sources: dict[Value, int] = {}  # The inputs, and then the weights.
        self.made: dict[Value, int] = {}
        self.checks: list[Value] = []

    def source(self, dtype: dtypes.dtype, shape: Sequence[Any]) -> Tensor:
        value = Value(packed(devices.CPU, dtype, shape), None)
        self.sources[value] = len(self.sources)
        return on_value(value)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        barrier.flush(observers.ASKED, everything=True)
        queue = local.queue
        before = queue.mode, queue.device, tape.mode.enabled
        try:
            queue.mode, queue.device, tape.mode.enabled = "compiled", devices.META, False
            queue.exporter = self
            yield
        finally:
            queue.exporter = None
            queue.mode, queue.device, tape.mode.enabled = before
        if self.family.refusal is not None:  # The model caught it, and went on some other way.
            raise self.family.refusal

    def record(self, call: Call, inputs: list[Any], site: str) -> Value:
        if call.result.device is not devices.CPU:
            self.family.refuse(f"computes on {call.result.device}, and C++ has only the CPU")
        value = Value(call.result, None)
        value.call, value.inputs = call, inputs
        self.made[value] = len(self.made)
        if site:
            value.site = site
            self.checks.append(value)
        return value

    def needed_for(self, wanted: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        """Return the calls that these depend on, in order, and the values that those start from."""
        found, waiting = dict.fromkeys(wanted), list(wanted)
        while waiting:
            if (value := waiting.pop()) in self.made and value.data is None:
                new = [x for x in value.inputs if type(x) is Value and x not in found]
                found.update(dict.fromkeys(new))
                waiting += new
        leaves = [each for each in found if each not in self.made or each.data is not None]
        if any(each.data is None and each not in self.sources for each in leaves):
            self.family.refuse("uses a tensor that it kept from an earlier call")
        return sorted(found.keys() - leaves, key=self.made.__getitem__), leaves

    def compute(self, wanted: Value, cause: str) -> None:
        calls, leaves = self.needed_for([wanted])
        if any(each in self.sources for each in leaves):
            self.family.refuse(
                "needs an op that has no compiled kernel"
                if cause == observers.FALLBACK
                else "reads a tensor's data, which is not known until the model runs"
            )
        for value in calls:
            if value.call.target is None:
                value.data = reference.run(value.call, value.inputs)
            else:
                changed = reference.copy_of(value.inputs[-1])
                reference.write(value.call, value.inputs, changed)
                value.data = changed.data
