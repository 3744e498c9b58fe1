"""All that a report says, as plain data of bounded size. Times are in nanoseconds."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from rushlight._insight.accounting import Accounts, Kernel, Place, Totals
from rushlight._insight.timeline import Frame
from rushlight._report import tracks
from rushlight._report.places import Places, clipped

MOST_ROWS = 500
MOST_DETAILS = 20  # In each list under a kernel.
_NO_MODULE = "(outside any module)"

Source = tuple[str, Frame | None]  # An op and its line.


def gather(accounts: Accounts, command: str) -> dict[str, Any]:
    timeline, places = accounts.timeline, Places()
    lines = _bounded(accounts.by_line().items())
    lines["rows"] = [_numbers(x) | {"place": places.number(line)} for line, x in lines["rows"]]
    kernels = _bounded(_kernel_groups(accounts))
    kernels["rows"] = [each.row(places) for each in kernels["rows"]]
    return {
        "command": clipped(command),
        "wall": timeline.capture.end - timeline.capture.start,
        "total": _numbers(accounts.total()),
        "facts": _facts(accounts),
        "lines": lines,
        "modules": _named({path or _NO_MODULE: x for path, x in accounts.by_module().items()}),
        "ops": _named(accounts.by_op()),
        "kernels": kernels,
        "timeline": tracks.timeline_contents(accounts, places),
        "memory": tracks.memory_contents(timeline),
        "places": places.contents(),
    }


def _facts(accounts: Accounts) -> list[str]:
    barriers = accounts.timeline.barriers.values()
    counts = {
        "call": accounts.total().calls,
        "barrier": len(barriers),
        "compile": sum(each.report.compiled for each in barriers),
        "kernel run": len(accounts.kernels),
    }
    return [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]


def _bounded(rows: Iterable[Any], most: int = MOST_ROWS) -> dict[str, Any]:
    every = list(rows)
    return {"rows": every[:most], "omitted": max(len(every) - most, 0)}


def _numbers(totals: Totals) -> dict[str, Any]:
    numbers = dataclasses.asdict(totals) | {"time": totals.time}
    return {name: round(number) for name, number in numbers.items()}


def _named(totals: dict[str, Totals]) -> dict[str, Any]:
    return _bounded(_numbers(x) | {"name": clipped(name)} for name, x in totals.items() if x.time)


def _source(place: Place) -> Source:
    return place.label, place.line


class _KernelGroup:
    """The runs of kernels that do the same ops for the same lines, as repeated layers do."""

    def __init__(self, first: Kernel) -> None:
        self.name, self.kind = first.name, first.run.info.kind
        self.totals = Totals()
        self.shares: defaultdict[Source, float] = defaultdict(float)
        self.ends: dict[tuple[Source, str], None] = {}
        self.modules: dict[str, None] = {}

    def add(self, kernel: Kernel, accounts: Accounts) -> None:
        info, spent = kernel.run.info, kernel.run.end - kernel.run.start
        self.totals.running += spent
        self.totals.calls += 1
        self.totals.flops += info.flops
        self.totals.nbytes += info.nbytes
        for _, place, fraction in kernel.shares:
            self.shares[_source(place)] += fraction * max(spent, 1)
            self.modules[place.module] = None
        barrier = accounts.timeline.barriers[kernel.barrier]
        for call, why in info.boundaries:
            self.ends[_source(accounts.place_of_call(barrier, call)), why] = None

    def row(self, places: Places) -> dict[str, Any]:
        def named(source: Source) -> dict[str, Any]:
            return {"op": clipped(source[0]), "place": places.number(source[1])}

        whole = sum(self.shares.values())
        shares = sorted(self.shares.items(), key=lambda pair: -pair[1])
        lists: dict[str, Iterable[Any]] = {
            "parts": (named(x) | {"share": round(part / whole, 4)} for x, part in shares),
            "ends": (named(x) | {"why": why} for x, why in self.ends),
            "modules": (clipped(path) for path in self.modules if path),
        }
        details = {name: _bounded(rows, MOST_DETAILS) for name, rows in lists.items()}
        return _numbers(self.totals) | {"name": clipped(self.name), "kind": self.kind} | details


def _kernel_groups(accounts: Accounts) -> list[_KernelGroup]:
    groups: dict[object, _KernelGroup] = {}
    for kernel in accounts.kernels:
        key = kernel.run.info.kind, frozenset(_source(each.place) for each in kernel.shares)
        if key not in groups:
            groups[key] = _KernelGroup(kernel)
        groups[key].add(kernel, accounts)
    return sorted(groups.values(), key=lambda group: -group.totals.running)
