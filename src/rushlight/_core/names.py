"""Tuples of dim names, and the pure functions that every rule is made of."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

Name = str | None
Names = tuple[Name, ...]

_VALID = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
LINE_UP = "Line the dims up with align_to, align_as or by_name, or rename one."
RENAME = "Use rename to change or drop a name."


class Clash(RuntimeError):
    """What is wrong with some names, and a way out. ``explained`` adds the op and operands."""

    def __init__(self, problem: str, way_out: str) -> None:
        super().__init__(problem, way_out)

    def explained(self, op: str, operands: Iterable[tuple[Names, Sequence[int]]]) -> RuntimeError:
        shown = " and ".join(describe(*each) for each in operands)
        problem, way_out = self.args
        return RuntimeError(f"{op}{shown and ' of '}{shown}: {problem}. {way_out}")


def describe(names: Names, shape: Sequence[int]) -> str:
    """Write sizes with their names, as in ``(N=2, 5)``."""
    parts = (f"{name}={size}" if name else str(size) for name, size in zip(names, shape))
    return f"({', '.join(parts)})"


def checked_name(name: object) -> Name:
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a dim's name is a string or None, not {type(name).__name__}")
    if name is None or name == "*":
        return None
    if not _VALID.fullmatch(name):
        raise Clash(
            f"{name!r} cannot be a name",
            "Use ASCII letters, digits and underscores, and do not start with a digit.",
        )
    return str(name)


def checked(names: object, rank: int) -> Names:
    """Return names that a user or a file gave, once they are known to suit ``rank`` dims."""
    if names is None:
        return (None,) * rank
    if not isinstance(names, (tuple, list)):
        raise TypeError(f"names must be a tuple or list, not {type(names).__name__}")
    found = tuple(map(checked_name, names))
    if len(found) != rank:
        raise Clash(
            f"{len(found)} names {found} were given for {rank} dims",
            "Give one for each dim, with None for no name; rename also takes ... for the rest.",
        )
    return distinct(found)


def distinct(names: Names) -> Names:
    given = [name for name in names if name]
    if len(set(given)) < len(given):
        twice = next(name for name in given if given.count(name) > 1)
        raise Clash(f"{twice!r} would name two dims of the result {names}", RENAME)
    return names


def position(name: Name, names: Names) -> int:
    if name is not None and name in names:
        return names.index(name)
    import difflib

    known = {each.lower(): each for each in names if each}
    close = difflib.get_close_matches(str(name).lower(), known, 1) if name else ()
    guess = f" (did you mean {known[close[0]]!r}?)" if close else ""
    raise Clash(
        f"no dim is called {name!r}{guess}",
        "Give its position, or name it with rename or refine_names.",
    )


def matched(*names: Name) -> Name:
    """Return the name of dims that an op pairs up."""
    found = None
    for name in names:
        if found and name and name != found:
            raise Clash(f"the dims {found!r} and {name!r} meet, but do not match", LINE_UP)
        found = found or name
    return found


def padded(names: Names, rank: int) -> Names:
    return (None,) * (rank - len(names)) + names


def unified(*several: Names) -> Names:
    """Line names up from the right, as broadcasting does."""
    result: Names = ()
    for names in several:
        if names != result:
            rank = max(len(result), len(names))
            result = tuple(map(matched, padded(result, rank), padded(names, rank)))
            for at, name in enumerate(result):
                if name and name in result[:at]:
                    raise Clash(f"{name!r} is at different places, counted from the right", LINE_UP)
    return result


def refined(names: Names, wanted: Names) -> Names:
    for old, new in zip(names, wanted):
        if old and old != new:
            raise Clash(
                f"the dim {old!r} cannot become {new!r}", f"{RENAME} Or move it by permute."
            )
    return wanted


def without(names: Names, dims: Iterable[int]) -> Names:
    gone = set(dims)
    return tuple(name for dim, name in enumerate(names) if dim not in gone)


def replaced(names: Names, dim: int, *new: Name) -> Names:
    return names[:dim] + new + names[dim + 1 :]


def is_ellipsis(item: Any) -> bool:
    return item is ... or (isinstance(item, str) and item == "...")


def split_at_ellipsis(items: Sequence[Any]) -> tuple[Names, Names | None]:
    """Return the names before ``...``, and those after it; None if it is not there."""
    places = [at for at, item in enumerate(items) if is_ellipsis(item)]
    if len(places) > 1:
        raise Clash("... appears more than once", "Spell out all but one run of dims.")
    if not places:
        return tuple(map(checked_name, items)), None
    before, after = items[: places[0]], items[places[0] + 1 :]
    return tuple(map(checked_name, before)), tuple(map(checked_name, after))
