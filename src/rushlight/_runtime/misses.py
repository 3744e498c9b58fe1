"""Say why a batch missed the plan cache, by comparing it with the plan that is most like it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._compiler import tracing
from rushlight._core.graph import Call
from rushlight._core.layout import Layout
from rushlight._runtime.recipes import Recipe


class Miss(NamedTuple):
    reason: str
    call: int | None = None  # The position of the call that the reason is about.


def explain_miss(new: Recipe, earlier: Sequence[Recipe]) -> Miss:
    ours = _forms(new)
    likeness = [_likeness(ours, _forms(each)) for each in earlier]
    if not any(shared for shared, _ in likeness):
        return Miss("no earlier plan starts with the same op", 0)
    old = earlier[max(range(len(earlier)), key=lambda at: (likeness[at], at))]
    return _difference(old, new)


def _forms(recipe: Recipe) -> list[tuple[object, ...]]:
    return [tracing.describe(call)[0] for call in recipe.recording.calls]


def _likeness(ours: list[tuple[object, ...]], theirs: list[tuple[object, ...]]) -> tuple[int, int]:
    """Return how many calls from the start have the same formula, and how many the same form."""
    pairs = list(itertools.takewhile(lambda pair: pair[0][0] is pair[1][0], zip(ours, theirs)))
    same = sum(mine == other for mine, other in pairs)
    return len(pairs), same - abs(len(ours) - len(theirs))


def _difference(old: Recipe, new: Recipe) -> Miss:
    before, now = old.recording, new.recording
    pairs = list(enumerate(zip(before.calls, now.calls)))
    for at, (was, call) in pairs:
        if was.formula is not call.formula:
            return Miss(f"the ops differ from the nearest plan's, which had {was.formula.name}", at)
        if tracing.describe(was)[0] != tracing.describe(call)[0]:
            return Miss(f"{_what_changed(was, call)}: {_change(was, call)}", at)
    if len(before.calls) != len(now.calls):
        counts = f"{len(now.calls)} recorded calls, and the nearest plan {len(before.calls)}"
        return Miss(f"the barrier has {counts}", min(len(pairs), len(now.calls) - 1))
    if changed := set(before.kept) ^ set(now.kept):
        state = "is now" if min(changed) in now.kept else "is no longer"
        return Miss(f"a result {state} held past the barrier", min(changed))
    if before.wiring != now.wiring:
        return Miss("the same ops read other results, or other inputs share memory")
    if old.expendable != new.expendable:
        return Miss("an input that is written is now, or is no longer, held elsewhere")
    for at, (was, call) in pairs:
        if tracing.describe(was)[1] != tracing.describe(call)[1]:
            return Miss(f"{_broken_assumption(old, new)}: {_change(was, call)}", at)
    if old.integers != new.integers:
        return Miss(f"{_broken_assumption(old, new)}: an input's storage has another size")
    return Miss("the number of threads changed")


def _broken_assumption(old: Recipe, new: Recipe) -> str:
    if any(new.integers[leader] != own for leader, own in zip(old.leaders, new.integers)):
        return "sizes, strides or offsets that had always been equal now differ"
    return "the sizes crossed a limit that chooses other code"


def _layouts(call: Call) -> list[Layout]:
    return [each for each in (*call.operands, call.target, call.result) if isinstance(each, Layout)]


def _what_changed(was: Call, call: Call) -> str:
    pairs = list(zip(_layouts(was), _layouts(call)))
    if was.options != call.options:
        return f"its options changed from {was.options} to {call.options}"
    if was.casts != call.casts or any(a.dtype is not b.dtype for a, b in pairs):
        return "a dtype changed"
    if any(a.rank != b.rank for a, b in pairs):
        return "a number of dims changed"
    if any([n > 1 for n in a.shape] != [n > 1 for n in b.shape] for a, b in pairs):
        return "a size became 1, or stopped being 1"
    if any(a.strides != b.strides for a, b in pairs):
        return "a stride became 0 or 1, or stopped being so"
    return "an operand is of another kind"


def _change(was: Call, call: Call) -> str:
    pairs = zip(_layouts(was), _layouts(call))
    old, new = next((x for x in pairs if repr(x[0]) != repr(x[1])), (was.result, call.result))
    return f"{old} became {new}"
