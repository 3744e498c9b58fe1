"""Bounded memo tables for the per-op path, where an LRU's bookkeeping would cost too much."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_LIMIT = 8192
_tables: list["Memo"] = []
T = TypeVar("T")


class Memo(dict[Any, Any]):
    """A dict that empties itself when it is full. Losing an entry costs time only."""

    __slots__ = ()

    def __init__(self) -> None:
        _tables.append(self)

    def keep(self, key: object, value: T) -> T:
        if len(self) >= _LIMIT:
            self.clear()
        self[key] = value
        return value


def forget_all() -> None:
    """Empty every table, after a change to a setting that inference depends on."""
    for table in _tables:
        table.clear()


def memoized(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a function of hashable positional arguments."""
    return functools.lru_cache(_LIMIT)(function)
