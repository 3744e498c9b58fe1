"""Run a batch op by op on the reference kernels, to find out what fails and save the rest.

A failed plan has overwritten nothing, so every input is still there. Whatever is computed from a
failed op fails too. A write whose source comes from one is dropped and keeps the old contents, and
so is any later write whose source comes from those contents: an update is made whole or not at all.
"""

from __future__ import annotations

import copy
from typing import Any

from rushlight._backends import reference
from rushlight._core.graph import Value
from rushlight._runtime.batches import Batch


class Recovery:
    """Has the interface of a completed ``Run``. Nothing changes until ``commit``."""

    completed = True

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.first_error: Exception | None = None
        self.results: dict[Value, Value] = {}
        self.tainted: set[Value] = set()  # Computed from contents that a dropped write left.
        kept = {batch.values[at] for at in batch.kept}
        last_users = {
            x: user for user, xs in zip(batch.values, batch.operands) for x in _values(xs)
        }
        for value, operands in zip(batch.values, batch.operands):
            self.results[value] = self._evaluate(value, operands)
            for each in _values(operands):
                if last_users[each] is value and each not in kept:
                    self.results.pop(each, None)

    def _evaluate(self, value: Value, operands: list[Any]) -> Value:
        known = [self.results.get(x, x) if type(x) is Value else x for x in operands]
        if self.tainted.intersection(_values(operands)):
            self.tainted.add(value)
        if value.call.target is not None:
            return self._write(value, operands[0], *known)
        for each in _values(known):
            if each.error is not None:
                return _failed(value, each.error)
        return self._attempt(value, reference.run, known)

    def _write(self, value: Value, original: Any, source: Any, old: Value) -> Value:
        assert value.call.target is not None
        if type(source) is Value and (source.error is not None or original in self.tainted):
            self.tainted.add(value)
            return (
                _failed(value, old.error) if old.error else self._attempt(value, _unchanged, [old])
            )
        if old.error is not None:
            if not (value.call.target.dense and value.call.target.nbytes == old.layout.nbytes):
                return _failed(value, old.error)
            old = reference.blank(old.layout)
        return self._attempt(value, reference.written, [source, old])

    def _attempt(self, value: Value, run: Any, known: list[Any]) -> Value:
        try:
            return Value(value.layout, run(value.call, known))
        except Exception as error:
            failure = copy.copy(error)  # Without the traceback, which holds the operands.
            if site := getattr(value, "site", None):
                failure.args = (f"{error} (the op was called at {site})",)
            self.first_error = self.first_error or failure
            return _failed(value, failure)

    def commit(self) -> None:
        for at in self.batch.kept:
            value = self.batch.values[at]
            if value.data is None:
                value.error, value.data = self.results[value].error, self.results[value].data


def _values(operands: list[Any]) -> list[Value]:
    return [each for each in operands if type(each) is Value]


def _failed(value: Value, error: Exception) -> Value:
    result = Value(value.layout, None)
    result.error = error
    return result


def _unchanged(call: object, known: list[Any]) -> Any:
    return known[0].data.copy()
