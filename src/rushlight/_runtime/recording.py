"""Turn a call into a value: run it now if that is cheaper or necessary, and else queue it."""

from __future__ import annotations

import itertools
from typing import Any

from rushlight._backends import reference
from rushlight._core.counters import count_fallback
from rushlight._core.devices import META
from rushlight._core.graph import Call, Value
from rushlight._core.layout import Layout
from rushlight._runtime import barrier, observers
from rushlight._runtime.pending import local

# Work is cut where the next piece is likely to be the same, and so to reuse its plan: past the
# first budget, where a loop comes round to the queue's first call; past the second, at a module's
# end; and only at the third, anywhere.
LOOP_BUDGET = 1000
SOFT_BUDGET = 3000
HARD_BUDGET = 4000
BYTE_BUDGET = 128 * 2**20

_order = itertools.count()


def evaluate(call: Call, inputs: list[Any]) -> Value:
    """Return the value of a call that is not a write."""
    if call.hollow:
        return hollow(call.result)
    if runs_now(call, inputs):
        value = Value(call.result, reference.run(call, inputs))
        if not call.small:
            note_fresh(call.result.nbytes)
        return value
    return enqueue(call, inputs)


def is_due(call: Call, inputs: list[Any]) -> bool:
    """Whether a reference kernel should run the call at once."""
    mode = local.queue.mode
    if mode == "eager" or not call.lowered:
        return True
    if mode != "auto" or not call.small:
        return False
    for each in inputs:  # noqa: SIM110 A generator would cost several times as much.
        if type(each) is Value and each.data is None:
            return False
    return True


def runs_now(call: Call, inputs: list[Any]) -> bool:
    """Like ``is_due``; but on a yes, the inputs have been made known."""
    if not is_due(call, inputs):
        return False
    if call.falls_back:
        count_fallback(call.formula.name)
    barrier.realize_all(inputs, observers.FALLBACK)
    return True


def enqueue(call: Call, inputs: list[Any], site: str = "") -> Value:
    """A call that can fail is given a ``site``, which says where the user made it."""
    queue = local.queue
    if call.result.device is not queue.device:
        if queue.exporter is not None:
            return queue.exporter.record(call, inputs, site)
        if queue.values:
            barrier.flush(observers.DEVICE)
        queue.device = call.result.device
    if (len(queue.values) >= LOOP_BUDGET and _is_place_to_cut(queue.values, call)) or (
        queue.fresh_bytes > BYTE_BUDGET
    ):
        barrier.flush(observers.BUDGET)
    for each in inputs:
        if type(each) is Value and each.error is not None:
            raise barrier.again(each.error)
    value = Value(call.result, None)
    value.call = call
    value.inputs = inputs
    value.order = next(_order)
    value.origin = queue.origin
    if site:
        value.site = site
        queue.has_checks = True
    queue.values.append(value)
    return value


def _is_place_to_cut(values: list[Value], call: Call) -> bool:
    return len(values) >= HARD_BUDGET or any(first.call is call for first in values[:1])


def hollow(layout: Layout) -> Value:
    """Return a value with no elements, or one on the meta device."""
    if layout.device is META:
        value = Value(layout, None)
        value.error = NotImplementedError("a tensor on the meta device has no data to read")
        return value
    return reference.blank(layout)


def note_fresh(nbytes: int) -> None:
    """Count new host data against the budget, so that unread results cannot pin it all."""
    queue = local.queue
    if queue.values:
        queue.fresh_bytes += nbytes


def module_boundary() -> None:
    if len(local.queue.values) >= SOFT_BUDGET:
        barrier.flush(observers.BUDGET)
