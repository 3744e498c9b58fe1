"""The user's lines, which a report holds once and refers to by number."""

from __future__ import annotations

import linecache
from typing import Any

from rushlight._insight.timeline import Frame

LONGEST_TEXT = 300
_UNKNOWN = Frame("(unknown)", 0, "")


def _valid(text: str) -> str:
    """Replace the surrogates that stand for undecodable bytes, which a page cannot hold."""
    return text.encode(errors="replace").decode()


def clipped(text: str) -> str:
    text = _valid(text)
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…"


class Places:
    def __init__(self) -> None:
        self._numbers: dict[Frame, int] = {}

    def number(self, frame: Frame | None) -> int:
        return self._numbers.setdefault(frame or _UNKNOWN, len(self._numbers))

    def contents(self) -> list[dict[str, Any]]:
        return [
            {"file": _valid(file), "line": line, "function": clipped(function)}
            | {"source": clipped(linecache.getline(file, line).strip())}
            for file, line, function in self._numbers
        ]
