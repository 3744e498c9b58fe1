"""Say why a batch missed the plan cache, by comparing it with the plan that is most like it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight._compiler import tracing
from rushlight._core.graph import Call, Formula
from rushlight._core.layout import Layout
from rushlight._runtime.recipes import Recipe

# What a plan's key holds of each layout.
_ASPECTS: dict[str, Callable[[Layout], object]] = {
    "a dtype changed": lambda x: x.dtype,
    "a number of dims changed": lambda x: x.rank,
    "a size became 1, or stopped being 1": lambda x: [n > 1 for n in x.shape],
    "a stride became 0 or 1, or stopped being so": lambda x: [
        min(step, 2) for n, step in zip(x.shape, x.strides) if n > 1
    ],
}


class Miss(NamedTuple):
    reason: str
    call: int | None = None  # The position of the call that the reason is about.


def explain_miss(new: Recipe, earlier: Sequence[Recipe]) -> Miss:
    """A plan is only worth comparing with if the two have more than half of their ops in common."""
    ours = _formulas(new)
    shared = {each: _in_common(ours, _formulas(each)) for each in earlier}
    most = max(shared.values(), default=0)
    if most <= 0.5:
        return Miss("no cached plan has most of these ops")
    nearest = [each for each in reversed(earlier) if shared[each] == most]
    return _difference(max(nearest, key=lambda each: _likeness(each, new)), new)


def _formulas(recipe: Recipe) -> Counter[Formula]:
    return Counter(call.formula for call in recipe.recording.calls)


def _in_common(ours: Counter[Formula], theirs: Counter[Formula]) -> float:
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def _likeness(old: Recipe, new: Recipe) -> tuple[int, ...]:
    before, now = old.recording, new.recording
    pairs = zip(map(tracing.describe, before.calls), map(tracing.describe, now.calls))
    return (
        sum(theirs[0] == ours[0] for theirs, ours in pairs),
        before.wiring == now.wiring,
        before.kept == now.kept,
        old.expendable == new.expendable,
        old.threads == new.threads,
    )


def _difference(old: Recipe, new: Recipe) -> Miss:
    before, now = old.recording, new.recording
    if before.is_on_gpu != now.is_on_gpu:
        return Miss("the nearest plan is for another kind of device")
    pairs = list(enumerate(zip(before.calls, now.calls)))
    counts = f"it has {len(now.calls)} recorded calls, and the nearest plan {len(before.calls)}"
    for at, (was, call) in pairs:
        if was.formula is not call.formula:
            return Miss(f"the ops differ: {counts}, with {was.formula.name} here", at)
    if len(before.calls) != len(now.calls):
        return Miss(f"the barrier moved: {counts}", min(len(pairs), len(now.calls) - 1))
    for at, (was, call) in pairs:
        if tracing.describe(was) != tracing.describe(call):
            return Miss(_what_changed(was, call), at)
    if before.wiring != now.wiring:
        return Miss("the same ops read other results, or other inputs are one tensor")
    if changed := set(before.kept) ^ set(now.kept):
        state = "is now" if min(changed) in now.kept else "is no longer"
        return Miss(f"a result {state} held past the barrier", min(changed))
    if old.expendable != new.expendable:
        state = "is no longer" if set(old.expendable) < set(new.expendable) else "is now"
        return Miss(f"what a write replaces {state} held elsewhere, as by a clone")
    if old.threads != new.threads:
        return Miss(f"the number of threads changed from {old.threads} to {new.threads}")
    for at, (was, call) in pairs:
        if tracing.integers_of(was) != tracing.integers_of(call):
            return Miss(f"{_broken_assumption(old, new)}: {_change(was, call)}", at)
    if old.integers != new.integers:
        return Miss(f"{_broken_assumption(old, new)}: an input's storage has another size")
    return Miss("the cache had forgotten the forms of these calls")


def _broken_assumption(old: Recipe, new: Recipe) -> str:
    if any(new.integers[leader] != own for leader, own in zip(old.leaders, new.integers)):
        return "sizes, strides or offsets that had always been equal now differ"
    return "the sizes crossed a limit that chooses other code"


def _layouts(call: Call) -> list[Layout]:
    return [each for each in (*call.operands, call.target, call.result) if isinstance(each, Layout)]


def _what_changed(was: Call, call: Call) -> str:
    if was.options != call.options:
        return f"its options changed from {was.options} to {call.options}"
    if len(_layouts(was)) != len(_layouts(call)):
        return "the number of its operands that are tensors changed"
    for reason, aspect in _ASPECTS.items():
        for old, new in zip(_layouts(was), _layouts(call)):
            if aspect(old) != aspect(new):
                return f"{reason}: {_shown(old)} became {_shown(new)}"
    return "a number is of another type, or in another place"


def _change(was: Call, call: Call) -> str:
    pairs = zip(map(_shown, _layouts(was)), map(_shown, _layouts(call)))
    return next(f"{old} became {new}" for old, new in pairs if old != new)


def _shown(layout: Layout) -> str:
    strides = "" if layout.contiguous else f" with strides {list(layout.strides)}"
    offset = f" at offset {layout.offset}" if layout.offset else ""
    return f"{str(layout.dtype).rpartition('.')[2]}{list(layout.shape)}{strides}{offset}"
