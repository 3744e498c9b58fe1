"""Lay out a profile's events, or their averages, as text."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_NUMBER_WIDTH = 12
PHASES = ("recording", "compiling", "running")


class Column(NamedTuple):
    title: str
    cell: Callable[[Any], list[str]]  # The lines that it shows for an event.
    align: str = ">"


class Widths(NamedTuple):
    source: int | None
    name: int | None
    shapes: int | None


def time_text(microseconds: float, unit: str | None = None) -> str:
    unit = unit or next((name for name, size in _TIME_UNITS.items() if microseconds >= size), "us")
    return f"{microseconds / _TIME_UNITS[unit]:.3f}{unit}"


def _memory_text(nbytes: int) -> str:
    for unit, size in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if abs(nbytes) >= size:
            return f"{nbytes / size:.2f} {unit}"
    return f"{nbytes} B"


def _head_of(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: max(width - 3, 0)] + "..."


def _tail_of(text: str, width: int | None) -> str:
    return _head_of(text[::-1], width)[::-1]


def _column(title: str, attribute: str, text: Callable[[Any], str]) -> Column:
    return Column(title, lambda event: [text(getattr(event, attribute))])


def _time_columns(total: float, unit: str | None) -> list[Column]:
    def time(value: float) -> str:
        return time_text(value, unit)

    def percent(value: float) -> str:
        return f"{value / total:.2%}" if total else "0.00%"

    return [
        _column("Self CPU %", "self_cpu_time_total", percent),
        _column("Self CPU", "self_cpu_time_total", time),
        _column("CPU total %", "cpu_time_total", percent),
        _column("CPU total", "cpu_time_total", time),
        _column("CPU time avg", "cpu_time", time),
        *(_column(phase.title(), f"self_{phase}_time_total", time) for phase in PHASES),
    ]


def _flops_column(least: int) -> Column:
    power = min(int(math.log10(least)) // 3, 5)
    title = f"Total {' KMGTP'[power].strip()}FLOPs"
    return _column(title, "flops", lambda n: f"{n / 1000**power:.3f}" if n else "--")


def _columns(
    events: Sequence[Any], total: float, memory: bool, widths: Widths, unit: str | None
) -> list[Column]:
    columns = [_column("Name", "key", lambda key: _head_of(key, widths.name))]
    columns += _time_columns(total, unit)
    if memory:
        columns.append(_column("CPU Mem", "cpu_memory_usage", _memory_text))
        columns.append(_column("Self CPU Mem", "self_cpu_memory_usage", _memory_text))
    columns.append(_column("# of Calls", "count", str))
    if any(each.input_shapes for each in events):
        shapes = _column("Input Shapes", "input_shapes", lambda x: _head_of(str(x), widths.shapes))
        columns.append(shapes)
    if counted := [each.flops for each in events if each.flops]:
        columns.append(_flops_column(min(counted)))
    if any(each.stack for each in events):
        source = Column("Source Location", lambda x: [_tail_of(f, widths.source) for f in x.stack])
        columns.append(source._replace(align="<"))
    return columns


def render(
    events: Sequence[Any],
    shown: Sequence[Any],
    header: str | None,
    memory: bool,
    widths: Widths,
    unit: str | None,
) -> str:
    """The rows are those ``shown``. Percentages and totals are of all ``events``."""
    if unit is not None and unit not in _TIME_UNITS:
        raise ValueError(f"time_unit must be one of {', '.join(_TIME_UNITS)}; got {unit!r}")
    total = sum(each.self_cpu_time_total for each in events)
    columns = _columns(events, total, memory, widths, unit)
    rows = [[column.title for column in columns]]
    for event in shown:
        cells = [column.cell(event) for column in columns]
        for at in range(max(map(len, cells))):
            rows.append([cell[at] if at < len(cell) else "" for cell in cells])
    sizes = [max(_NUMBER_WIDTH, *map(len, texts)) for texts in zip(*rows)]
    titles, *body = (
        "".join(f"{text:{x.align}{size}}  " for text, x, size in zip(row, columns, sizes))
        for row in rows
    )
    rule = "".join("-" * size + "  " for size in sizes)
    top = [] if header is None else ["=" * len(rule), header]
    spent = {x: sum(getattr(each, f"self_{x}_time_total") for each in events) for x in PHASES}
    spent["other Python"] = max(total - sum(spent.values()), 0)
    parts = ", ".join(f"{name} {time_text(value, unit)}" for name, value in spent.items())
    footer = [f"Time by kind: {parts}", f"Self CPU time total: {time_text(total, unit)}"]
    return "\n".join([*top, rule, titles, rule, *body, rule, *footer, ""])
