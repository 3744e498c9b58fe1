"""The type of ``torch.__version__``."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

__all__ = ["TorchVersion"]


def _release(version: object) -> tuple[int, ...] | None:
    """Return the leading numbers of a version, without trailing zeros."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    if (match := re.match(r"\d+(\.\d+)*", text)) is None:
        return None
    numbers = list(map(int, match[0].split(".")))
    while len(numbers) > 1 and not numbers[-1]:
        numbers.pop()
    return tuple(numbers)


def _by_release(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        if (theirs := _release(other)) is None:
            return compare(str(self), other)
        return compare(_release(self), theirs)

    return method


class TorchVersion(str):
    """A string that compares by number. As text, "2.13.0" would come before "2.4"."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__ = _by_release(operator.eq)
    __ne__ = _by_release(operator.ne)
    __lt__ = _by_release(operator.lt)
    __le__ = _by_release(operator.le)
    __gt__ = _by_release(operator.gt)
    __ge__ = _by_release(operator.ge)
