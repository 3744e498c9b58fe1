"""The top of a report's tables, for a terminal."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

_ROWS = 10
_WIDEST_NAME = 90
_PHASES = ("recording", "compiling", "running")


def _duration(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e9:.2f} s" if nanoseconds >= 1e9 else f"{nanoseconds / 1e6:.1f} ms"


def render(contents: dict[str, Any]) -> str:
    def line_of(row: dict[str, Any]) -> str:
        place = contents["places"][row["place"]]
        return f"{os.path.basename(place['file'])}:{place['line']}  {place['source']}"

    phases = ", ".join(f"{_duration(contents['total'][name])} {name}" for name in _PHASES)
    lines = [f"{_duration(contents['wall'])} in all: {phases}", ", ".join(contents["facts"])]
    lines += _table("Line", contents["lines"], line_of)
    lines += _table("Op", contents["ops"], lambda row: row["name"])
    return "\n".join(lines)


def _table(title: str, table: dict[str, Any], name_of: Callable[[Any], str]) -> Iterator[str]:
    if not table["rows"]:
        return
    columns = ("time", *_PHASES)
    yield ""
    yield "".join(f"{name.title():>10}" for name in (*columns, "calls")) + f"  {title}"
    for row in table["rows"][:_ROWS]:
        name = name_of(row).rstrip()
        name = name if len(name) <= _WIDEST_NAME else name[: _WIDEST_NAME - 3] + "..."
        times = "".join(f"{_duration(row[each]):>10}" for each in columns)
        yield f"{times} {row['calls']:>9,}  {name}"
