"""How much a file that is not trusted may ask for. Its cost must be in proportion to its size.

Each limit is far above what a real checkpoint needs; docs/checkpoints.md states them for users.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable
from typing import Any

MAX_NESTING = 1000  # Python's own picklers stop sooner.
_MIB = 2**20
_KEYS = (tuple, frozenset)
_CONTAINERS = (*_KEYS, list, dict, set)


def refusal(reason: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"load: the file {reason}. If you trust the file, pass weights_only=False."
    )


def check_unpacked(storage_bytes: int, other_bytes: int, file_bytes: int) -> None:
    """Refuse an archive whose records swell too much. A pickle costs more than its bytes do."""
    for what, size, limit in (
        ("storages", storage_bytes, 256 * _MIB + 100 * file_bytes),
        ("other records", other_bytes, _MIB + 30 * file_bytes),
    ):
        if size > limit:
            raise refusal(f"has {what} that unpack to {size} bytes, over its limit of {limit}")


class Budget:
    """Bounds hashing and copying, since two bytes of a pickle can name any earlier object again."""

    def __init__(self, pickle_bytes: int) -> None:
        self._left = 16 * _MIB + 256 * pickle_bytes

    def spend(self, objects: Iterable[Any], extra_bytes: int = 0) -> None:
        """Pay for the objects, and for all that hashing or comparing them would visit."""
        level = list(objects)
        self._left -= extra_bytes
        for _ in range(MAX_NESTING + 1):
            self._left -= sum(map(sys.getsizeof, level))
            if self._left < 0:
                raise refusal("repeats its own contents more often than the limit for its size")
            level = [item for each in level if isinstance(each, _KEYS) for item in each]
            if not level:
                return
        raise _too_deep()


def check_nesting(obj: Any) -> None:
    """Refuse containers so deep that code which walks them would run out of stack."""
    seen: set[int] = set()
    level = [obj]
    for _ in range(MAX_NESTING + 1):
        found = {id(each): each for each in level if isinstance(each, _CONTAINERS)}
        fresh = [each for number, each in found.items() if number not in seen]
        if not fresh:
            return
        seen.update(found)
        level = [item for each in fresh for item in _items(each)]
    raise _too_deep()


def _items(container: Any) -> Iterable[Any]:
    return dict.values(container) if isinstance(container, dict) else container


def _too_deep() -> pickle.UnpicklingError:
    return refusal(f"nests containers more than {MAX_NESTING} deep")
