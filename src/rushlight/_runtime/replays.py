"""Run a batch's plan again on other arguments, with nothing recorded."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from rushlight._backends import cpu
from rushlight._core.counters import counts
from rushlight._core.graph import Value
from rushlight._runtime import barrier, plans
from rushlight._runtime.batches import Batch


class Replay:
    """The batch must overwrite no input. Those that are not ``arguments`` are kept as they are."""

    def __init__(self, batch: Batch, arguments: Sequence[Value]) -> None:
        assert not batch.expendable
        self._binding, self._scalars = plans.find_binding(batch, None), batch.scalars
        places = {value: at for at, value in enumerate(arguments)}
        self._slots = [(slot, places[x]) for slot, x in enumerate(batch.inputs) if x in places]
        self._constants = [each for each in batch.inputs if each not in places]
        self._addresses = list(map(plans.address_of, batch.inputs))
        self._layouts = [*(batch.values[at].layout for at in batch.kept), self._binding.arena]
        self._nbytes = sum(each.nbytes for each in self._layouts)

    def run(self, addresses: Sequence[int]) -> list[Value] | None:
        """Return the kept values for arguments at these addresses, or None if a check failed."""
        binding, table, status = self._binding, self._addresses.copy(), ctypes.c_int64(0)
        for slot, at in self._slots:
            table[slot] = addresses[at]
        with barrier.lock:
            cpu.expect(self._nbytes)
            made = list(map(cpu.allocate, self._layouts))
            table += [each.address for each in made]
            packed = binding.plan.pack_table(*table, 0, *self._scalars)  # No watch sets the flag.
            cpu.run(binding.program, packed, binding.parallel, status)
        counts["Replay"] += 1
        counts["KernelLaunch"] += binding.plan.kernel_count
        return made[:-1] if status.value == cpu.COMPLETED else None
