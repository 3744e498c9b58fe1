"""Bounded tables. ``Memo`` is for the per-op path, where ``Recent`` would cost too much."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

_LIMIT = 8192
_clearers: list[Callable[[], None]] = []
T = TypeVar("T")


class Memo(dict[Any, Any]):
    """A dict that empties itself when it is full. Losing an entry costs time only."""

    __slots__ = ()

    def __init__(self) -> None:
        _clearers.append(self.clear)

    def keep(self, key: object, value: T) -> T:
        if len(self) >= _LIMIT:
            self.clear()
        self[key] = value
        return value


class Recent(OrderedDict[Any, Any]):
    """Forgets the entry that has gone unused for longest."""

    def find(self, key: object) -> Any:
        if (found := self.get(key)) is not None:
            self.move_to_end(key)
        return found

    def keep(self, key: object, value: T, limit: int) -> T:
        self[key] = value
        if len(self) > limit:
            self.popitem(last=False)
        return value


def forget_all() -> None:
    """Empty every table, after a change to a setting that inference depends on."""
    for clear in _clearers:
        clear()


def memoized(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a function of hashable positional arguments."""
    cached = functools.lru_cache(_LIMIT)(function)
    _clearers.append(cached.cache_clear)
    return cached
