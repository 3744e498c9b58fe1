"""Choose what a report draws over time, so that its size is bounded however long the run.

Times are nanoseconds from the start of the capture.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from rushlight._insight.accounting import Accounts
from rushlight._insight.collector import BARRIER
from rushlight._insight.timeline import Frame, Timeline
from rushlight._report.places import Places, clipped
from rushlight._runtime import observers

MOST_SPANS = 40_000
MOST_TRACKS = 16
MOST_POINTS = 20_000
_KERNELS = -1  # In place of a thread. Barriers take turns, so kernels never overlap.


class Span(NamedTuple):
    start: int
    length: int
    kind: str
    name: str
    line: Frame | None
    track: int


def _spans(accounts: Accounts) -> Iterator[Span]:
    timeline, zero = accounts.timeline, accounts.timeline.capture.start
    for event in timeline.events():
        name, line, start = event.name, event.stack[0], event.start - zero
        if event.kind == BARRIER and (barrier := timeline.barriers.get(event.id)):
            name = f"barrier: {barrier.report.cause}"
            if barrier.compiling:
                yield Span(start, barrier.compiling, "compile", "compiling", line, event.thread)
        yield Span(start, event.end - event.start, event.kind, name, line, event.thread)
    for kernel in accounts.kernels:
        run, main = kernel.run, max(kernel.shares, key=lambda share: share.fraction).place.line
        yield Span(run.start - zero, run.end - run.start, "kernel", kernel.name, main, _KERNELS)


def _typical_step(timeline: Timeline) -> tuple[int, int] | None:
    """Return the start and length of a middle lap of the plan that ran for longest."""
    reports = [each.report for each in timeline.barriers.values() if each.report.binding]
    reports = [each for each in reports if each.cause == observers.STEP] or reports
    plans = [each.binding and each.binding.plan for each in reports]
    spent: Counter[object] = Counter()
    for plan, report in zip(plans, reports):
        spent[plan] += 0 if report.compiled else report.end - report.planned
    costliest = max(spent, key=spent.__getitem__, default=None)
    ends = [report.end for plan, report in zip(plans, reports) if plan is costliest]
    if len(ends) < 2:
        return None
    before, after = ends[len(ends) // 2 - 1 : len(ends) // 2 + 1]
    return before - timeline.capture.start, after - before


def _choose(accounts: Accounts, focus: int) -> tuple[list[Span], str]:
    """Keep the longest spans, which outline the whole run, and all of a stretch from ``focus``."""
    spans, counts, half = _spans(accounts), Counter[int](), MOST_SPANS // 2
    longest: list[Span] = []
    stretch: list[Span] = []
    while batch := list(itertools.islice(spans, MOST_SPANS)):  # There may be millions.
        counts.update(each.track for each in batch)
        if counts.total() < MOST_SPANS:
            return _busiest_tracks(batch, counts)
        longest = sorted(longest + batch, key=lambda each: -each.length)[:half]
        stretch += (each for each in batch if each.start + each.length >= focus)
        stretch = sorted(stretch, key=lambda each: each.start)[:half]
    if not counts:
        return [], ""
    chosen = list({*longest, *stretch})
    shown, note = _busiest_tracks(chosen, counts)
    return shown, note + (
        f"Left out: {counts.total() - len(chosen):,} of {counts.total():,} spans, none longer than "
        f"{longest[-1].length / 1e6:.3f} ms and none between {focus / 1e9:.3f} s and "
        f"{stretch[-1].start / 1e9:.3f} s. The tables count them all. "
    )


def _busiest_tracks(spans: list[Span], counts: Counter[int]) -> tuple[list[Span], str]:
    tracks = dict(counts.most_common(MOST_TRACKS))
    hidden = len(counts) - len(tracks)
    note = f"Left out: the {hidden:,} least busy tracks. " if hidden else ""
    return [each for each in spans if each.track in tracks], note


def timeline_contents(accounts: Accounts, places: Places) -> dict[str, Any]:
    timeline = accounts.timeline
    step = _typical_step(timeline)
    spans, note = _choose(accounts, step[0] if step else 0)
    titles = {own: f"Thread: {clipped(name)}" for own, name in timeline.threads.items()}
    titles[_KERNELS] = "Kernels"
    names: dict[str, int] = {}
    tracks: dict[int, list[Any]] = {own: [] for own in titles}
    for start, length, kind, name, line, track in sorted(spans, key=lambda x: (x.start, -x.length)):
        number = names.setdefault(clipped(name), len(names))
        tracks[track].append((start, length, kind, number, places.number(line)))
    drawn = [{"name": titles[own], "spans": each} for own, each in tracks.items() if each]
    return {"tracks": drawn, "names": list(names), "step": step, "note": note}


def memory_contents(timeline: Timeline) -> dict[str, Any]:
    """Each point is a run of changes: its time, its highest level and its last."""
    changes = sorted(timeline.allocations)
    levels = list(itertools.accumulate(each.nbytes for each in changes))
    size = len(changes) // MOST_POINTS + 1
    points = [
        (changes[at].time - timeline.capture.start, max(run), run[-1])
        for at in range(0, len(changes), size)
        if (run := levels[at : at + size])
    ]
    note = f"Each point of memory merges {size:,} changes, and keeps their peak." * (size > 1)
    return {"points": points, "peak": max(levels, default=0), "note": note}
