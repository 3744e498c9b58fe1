"""Write timelines in the JSON format of Perfetto and Chrome's viewer, an event at a time."""

from __future__ import annotations

import array
import functools
import gzip
import heapq
import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rushlight._insight import arguments
from rushlight._insight.accounting import Accounts, Kernel, Place
from rushlight._insight.collector import BARRIER, MODULE, NODE, OP, RANGE
from rushlight._insight.inputs import codec
from rushlight._insight.timeline import Barrier, Frame, Timeline

BARRIER_NAME, COMPILE_NAME = "rushlight::barrier", "rushlight::compile"
CATEGORIES = {
    OP: "cpu_op",
    NODE: "cpu_op",
    MODULE: "python_function",
    RANGE: "user_annotation",
    BARRIER: "barrier",
}
_KERNEL_TRACK = 1  # In place of a thread's id. Barriers take turns, so one track holds them all.
_MOST_ARROWS = 4  # To one kernel, from the ops with the largest shares.
_BATCH = 4096


def event_name(kind: str, name: str) -> str:
    """Return what PyTorch's profiler calls such an event."""
    if kind == NODE and name == "AccumulateGrad":
        return "torch::autograd::AccumulateGrad"
    names = {OP: f"aten::{name}", MODULE: f"nn.Module: {name}", BARRIER: BARRIER_NAME}
    return names.get(kind, name)


def frame_name(frame: Frame) -> str:
    return f"{frame.file}({frame.line}): {frame.function}"


def write(path: str | os.PathLike[str], fields: Mapping[str, Any], records: Iterable[str]) -> None:
    """Write a trace of records that are JSON already. A name that ends in .gz is compressed."""
    name, rest = os.fspath(path), iter(records)
    head = {"schemaVersion": 1, "displayTimeUnit": "ms", "traceName": name, **fields}
    opener: Any = functools.partial(gzip.open, compresslevel=1) if name.endswith(".gz") else open
    with opener(name, "wt", encoding="ascii") as file:
        file.write(json.dumps(head)[:-1] + ', "traceEvents": [')
        separator = "\n"
        while batch := list(itertools.islice(rest, _BATCH)):
            file.write(separator + ",\n".join(batch))
            separator = ",\n"
        file.write("\n]}\n")


def export(
    path: str | os.PathLike[str], timelines: Sequence[Timeline], fields: Mapping[str, Any]
) -> None:
    base = min((each.capture.start for each in timelines), default=0) // 10**9 * 10**9
    arrows = itertools.count(1)
    records = (_Writer(each, base, arrows).records() for each in timelines)
    head = {"deviceProperties": [], **fields, "baseTimeNanoseconds": base}
    write(path, head, itertools.chain.from_iterable(records))


@functools.lru_cache(4096)
def _input_fields(raw: bytes) -> str:
    return _like_input_fields(codec.without_addresses(raw))


@functools.lru_cache(4096)
def _like_input_fields(raw: bytes) -> str:
    inputs = codec.decode(raw)
    fields = {
        "Concrete Inputs": ["" if arguments.concrete(x) is None else str(x) for x in inputs],
        "Input type": [arguments.type_name(x) for x in inputs],
        "Input Strides": [arguments.strides(x) for x in inputs],
        "Input Dims": [arguments.sizes(x) for x in inputs],
    }
    return "," + json.dumps(fields)[1:-1]


class _Writer:
    def __init__(self, timeline: Timeline, base: int, arrows: Iterator[int]) -> None:
        self.timeline, self.base, self.arrows = timeline, base, arrows
        self.accounts, self.pid = Accounts(timeline), os.getpid()
        # Where arrows start from: each event's time and thread, by its id less ``first``.
        self.first, self.starts, self.threads = 0, array.array("q"), array.array("q")

    def records(self) -> Iterator[str]:
        return itertools.chain(self._tracks(), self._events(), self._work(), self._memory())

    def _record(self, phase: str, name: str, thread: int, time: int, /, **more: Any) -> str:
        at = (time - self.base) / 1000
        return json.dumps(dict(ph=phase, name=name, pid=self.pid, tid=thread, ts=at, **more))

    def _tracks(self) -> Iterator[str]:
        start = self.timeline.capture.start
        yield self._record("M", "process_name", 0, start, args={"name": "python"})
        yield self._record("M", "process_labels", 0, start, args={"labels": "CPU"})
        yield self._record("M", "thread_name", _KERNEL_TRACK, start, args={"name": "kernels"})
        for thread, name in self.timeline.threads.items():
            args = {"name": f"thread {thread} ({name})"}
            yield self._record("M", "thread_name", thread, start, args=args)

    def _events(self) -> Iterator[str]:
        """There may be millions, so whatever repeats is turned into JSON once."""
        base, starts, threads = self.base, self.starts, self.threads
        barriers = self.timeline.barriers
        heads: dict[tuple[object, ...], tuple[str, str]] = {}
        events = itertools.chain.from_iterable(self.accounts.walk())
        for own, kind, name, thread, start, end, _, forward, stack, raw in events:
            if barriers:
                self.first = self.first or own
                while len(starts) <= own - self.first:
                    starts.append(start)
                    threads.append(thread)
            key = kind, name, thread, id(stack)
            head, site = heads.get(key) or heads.setdefault(key, self._head(*key[:3], stack))
            more = _input_fields(raw) if raw else ""
            if kind == OP or forward:
                more += f',"Sequence number":{forward or own}'
            elif kind == BARRIER and own in barriers:
                more += f',"Cause":{json.dumps(barriers[own].report.cause)}'
            yield (
                f'{head},"ts":{(start - base) / 1000:.3f},"dur":{(end - start) / 1000:.3f},'
                f'"args":{{"External id":{own},{site}{more}}}}}'
            )

    def _head(self, kind: Any, name: Any, thread: Any, stack: Sequence[Frame]) -> tuple[str, str]:
        head = {"ph": "X", "cat": CATEGORIES[kind], "name": event_name(kind, name)}
        site = {"Line": frame_name(stack[0])}
        if self.timeline.capture.stacks:
            site["Call stack"] = ";".join(map(frame_name, stack))
        return json.dumps(head | {"pid": self.pid, "tid": thread})[:-1], json.dumps(site)[1:-1]

    def _start_of(self, event: int) -> tuple[int, int] | None:
        at = event - self.first
        return (self.threads[at], self.starts[at]) if 0 <= at < len(self.starts) else None

    def _work(self) -> Iterator[str]:
        for barrier in self.timeline.barriers.values():
            if barrier.compiling and (place := self._start_of(barrier.event)):
                spent = barrier.compiling / 1000
                yield self._record("X", COMPILE_NAME, *place, dur=spent, cat="compile")
            for kernel in self.accounts.kernels_of(barrier):
                yield self._kernel(barrier, kernel)
                yield from self._arrows(kernel)

    def _kernel(self, barrier: Barrier, kernel: Kernel) -> str:
        run = kernel.run
        fractions: defaultdict[Place, float] = defaultdict(float)
        for _, place, fraction in kernel.shares:
            fractions[place] += fraction
        ops = [
            {
                "Op": place.op,
                "Backward": place.backward,
                "Module": place.module,
                "Line": frame_name(place.line) if place.line else "",
                "Share": round(fraction, 4),
            }
            for place, fraction in fractions.items()
        ]
        args = {"External id": barrier.event, "Kind": run.info.kind, "Ops": ops}
        args |= {"FLOPs": run.info.flops, "Bytes": run.info.nbytes}
        more = {"dur": (run.end - run.start) / 1000, "cat": "kernel", "args": args}
        return self._record("X", kernel.name, _KERNEL_TRACK, run.start, **more)

    def _arrows(self, kernel: Kernel) -> Iterator[str]:
        for share in heapq.nlargest(_MOST_ARROWS, kernel.shares, key=lambda x: x.fraction):
            if place := self._start_of(share.event):
                both = {"id": next(self.arrows), "cat": "fused"}
                yield self._record("s", "fused", *place, **both)
                yield self._record("f", "fused", _KERNEL_TRACK, kernel.run.start, bp="e", **both)

    def _memory(self) -> Iterator[str]:
        total = 0
        for time, nbytes, event in self.timeline.allocations:
            total += nbytes
            args = {"Total Allocated": total, "Bytes": nbytes, "Device Id": -1, "Device Type": 0}
            more = {"cat": "cpu_instant_event", "s": "t", "args": args | {"External id": event}}
            yield self._record("i", "[memory]", _KERNEL_TRACK, time, **more)
