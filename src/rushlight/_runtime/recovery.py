"""Run a batch op by op on the reference kernels, to find out what fails and save the rest.

A failed plan has overwritten nothing, so every input is still there. Whatever is computed from a
failed op fails too. A write whose source comes from one is dropped and keeps the old contents, and
so is any later write whose source comes from those contents: an update is made whole or not at all.
What set off a trap's alarm can still be read, but writes that come from it are dropped likewise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._backends import reference
from rushlight._backends.cuda import memory
from rushlight._core import errors
from rushlight._core.graph import Value
from rushlight._runtime.batches import Batch
from rushlight._runtime.pending import Queue, local


class Recovery:
    """Has the interface of a completed ``Run``. Nothing changes until ``commit``."""

    completed = True

    def __init__(self, batch: Batch, queues: list[Queue], refusal: Exception | None = None) -> None:
        """With a ``refusal``, such as a GPU's full memory, every op but a write fails with it."""
        self.batch, self.queues, self.refusal = batch, queues, refusal
        self.failures: dict[Value, Exception] = {}  # The ops that failed by their own fault.
        self.results: dict[Value, Value] = {}
        self.tainted: set[Value] = set()  # Computed from contents that a dropped write left.
        kept = {batch.values[at] for at in batch.kept}
        steps = list(zip(batch.values, batch.operands))
        last_users = {each: user for user, operands in steps for each in _values(operands)}
        for value, operands in steps:
            known = [self.results.get(x, x) if type(x) is Value else x for x in operands]
            spent = [x for x in _values(operands) if last_users[x] is value and x not in kept]
            if value.call.target is None:
                self.results[value] = self._compute(value, operands, known)
            else:
                is_ours = operands[-1] in spent and operands[-1] in self.results
                self.results[value] = self._write(value, operands, known, is_ours)
            for each in spent:
                self.results.pop(each, None)

    def _compute(self, value: Value, operands: list[Any], known: list[Any]) -> Value:
        if self.tainted.intersection(_values(operands)):
            self.tainted.add(value)
        for each in _values(known):
            if each.error is not None:
                return _failed(value, each.error)
        if self.refusal is not None:
            self.failures[value] = self.refusal
            return _failed(value, self.refusal)
        result = self._attempt(value, lambda: reference.run(value.call, _on_host(known)))
        if isinstance(result.error, FloatingPointError):  # A watch: see ``watching``.
            self.tainted.update(_values(operands[:1]))
        return result

    def _write(self, value: Value, operands: list[Any], known: list[Any], in_place: bool) -> Value:
        call, (source, old) = value.call, known
        dropped = type(source) is Value and (
            source.error is not None or operands[0] in self.tainted
        )
        if dropped or (operands[1] in self.tainted and not call.covers):
            self.tainted.add(value)
        if old.error is not None and (dropped or not call.covers):
            return _failed(value, old.error)

        def contents() -> Any:
            _on_host(known)
            result = reference.blank(old.layout) if old.error else old
            result = result if in_place else reference.copy_of(result)
            if not dropped:
                reference.write(call, known, result)
            return result.data

        return self._attempt(value, contents)

    def _attempt(self, value: Value, compute: Callable[[], Any]) -> Value:
        outcome = errors.result_or_failure(compute)
        if not isinstance(outcome, Exception):
            return Value(value.layout, outcome)
        if site := getattr(value, "site", None):
            outcome.args = (errors.with_site(outcome, site),)
        self.failures[value] = outcome
        return _failed(value, outcome)

    def commit(self) -> None:
        for queue in self.queues:  # A failure is raised in the thread that recorded the op.
            own = [self.failures[each] for each in list(queue.values) if each in self.failures]
            if own:  # But a trap's alarm fails no value, and that thread may never look again.
                told = local.queue if isinstance(own[0], FloatingPointError) else queue
                told.error = told.error or own[0]
        for at in self.batch.kept:
            value = self.batch.values[at]
            if value.data is None and value.resident is None:
                value.error, value.data = self.results[value].error, self.results[value].data


def _values(operands: list[Any]) -> list[Value]:
    return [each for each in operands if type(each) is Value]


def _on_host(operands: list[Any]) -> list[Any]:
    for each in _values(operands):
        memory.fetch(each)
    return operands


def _failed(value: Value, error: Exception) -> Value:
    result = Value(value.layout, None)
    result.error = error
    return result
