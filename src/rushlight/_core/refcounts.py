"""Ask CPython's reference counts who else holds a value or a block of memory.

A stray reference only makes the runtime store or copy something that it need not have.
"""

from __future__ import annotations

import gc
import mmap
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def _raw_counts(objects: Sequence[object]) -> list[int]:
    return list(map(sys.getrefcount, objects))


_OVERHEAD = _raw_counts([object()])[0]  # Differs between Python versions.


def holders(objects: Sequence[object]) -> list[int]:
    """Return how many references each object has, apart from the one in ``objects``."""
    return [count - _OVERHEAD for count in _raw_counts(objects)]


def is_private(chain: list[Any]) -> bool:
    """Whether one reference to the array in ``chain`` is the only way to reach its memory.

    The array comes in a list, which this extends, so that no variable adds to its count.
    """
    while not _owns_memory(chain[-1]):
        if not _extend(chain):
            return False  # A mapped file or a raw address: someone else may always be there.
    return all(count == 1 for count in holders(chain))


def _owns_memory(link: object) -> bool:
    if isinstance(link, np.ndarray):
        return link.flags.owndata or type(link.base) is PrivateMap
    return type(link) in (bytes, bytearray)


def _extend(chain: list[Any]) -> bool:
    link = chain[-1]
    if isinstance(link, memoryview):
        # Views of one export share a hidden manager, whose count tells how many there are.
        chain += [*gc.get_referents(link), link.obj]
    elif isinstance(link, (np.ndarray, Span)) and link.base is not None:
        chain.append(link.base)
    else:
        return False
    return True


class PrivateMap(mmap.mmap):
    """A map of our own, whose writes never reach the file. No two arrays write the same bytes."""


class Span:
    """Shows NumPy the memory from a strided array's first element to its last as flat bytes."""

    def __init__(self, base: np.ndarray, nbytes: int) -> None:
        self.base = base
        self.__array_interface__ = {
            "version": 3,
            "data": base.__array_interface__["data"],
            "shape": (nbytes,),
            "typestr": "|u1",
        }
