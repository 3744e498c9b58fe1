"""When a plan is replayed as a CUDA graph. These are pure functions of its earlier runs.

A graph freezes its launches' arguments. Generated kernels find addresses and scalars in a table
that each run writes anew, so only what a library reads is frozen. An operand whose address has ever
changed is *moving*: the graph copies it to a fixed place first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

MAX_GRAPHS = 64  # On one GPU.
_LEAST_LAUNCHES = 4
_SHARE_OF_MEMORY = 16


class History(NamedTuple):
    addresses: Mapping[int, int]  # In the latest run, by slot.
    moving: frozenset[int]
    is_settled: bool  # Whether that run moved nothing that had not moved before.


def after(history: History | None, addresses: Mapping[int, int]) -> History:
    """Return the history of a plan, at one set of sizes, whose library calls now read these."""
    if history is None:
        return History(addresses, frozenset(), False)
    moved = {slot for slot, address in addresses.items() if history.addresses[slot] != address}
    return History(addresses, history.moving | moved, moved <= history.moving)


def is_replayed(history: History, launches: int, arena_bytes: int, total_bytes: int) -> bool:
    """A GPU's graphs share one arena, so the memory that they hold is that of the largest."""
    fits = arena_bytes <= total_bytes // _SHARE_OF_MEMORY
    return history.is_settled and launches >= _LEAST_LAUNCHES and fits
