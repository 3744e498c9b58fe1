"""A bounded pool of memory, because faulting in fresh pages costs more than most kernels."""

from __future__ import annotations

import ctypes
import weakref
from collections import OrderedDict, deque
from typing import Any

import numpy as np

from rushlight._core import refcounts
from rushlight._core.counters import counts
from rushlight._core.graph import Value
from rushlight._core.layout import Layout

_ALIGNMENT = 64
_SMALL_BYTES = 8192  # The C allocator recycles these faster than a pool in Python can.
_MINIMUM_SPARE_BYTES = 64 * 2**20


class _Loan(weakref.ref["Lease"]):
    """A block that is in use. It is queued for reuse when its lease dies."""

    __slots__ = ("block", "address", "size")
    block: list[np.ndarray]  # The allocation, in a list so that its references can be counted.
    address: int
    size: int


class Lease:
    """Held by the values that use a block."""

    __slots__ = ("loan", "__weakref__")
    loan: int

    def cancel(self) -> None:
        """Leave the block to NumPy, for memory that outsiders are about to see."""
        _loans.pop(self.loan, None)


_loans: dict[int, _Loan] = {}
# The callback is this list's own append, so no Python code runs in a finalizer, where it could
# swallow a Ctrl-C.
_returned: list[_Loan] = []
_spare: OrderedDict[int, list[_Loan]] = OrderedDict()  # By size, least recently used first.
_spare_bytes = 0
_recent_needs: deque[int] = deque([0], maxlen=32)


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def aligned(nbytes: int) -> tuple[np.ndarray, int]:
    """Return new bytes that start on a cache line, and their address."""
    memory = np.empty(nbytes + _ALIGNMENT, np.uint8)
    skip = -address(memory) % _ALIGNMENT
    return memory[skip : skip + nbytes], address(memory) + skip


def expect(nbytes: int) -> None:
    """Say how much the next plan will allocate. Spare memory beyond recent needs is freed."""
    global _spare_bytes
    _recent_needs.append(nbytes)
    if nbytes <= _SMALL_BYTES and not _returned and _spare_bytes <= _MINIMUM_SPARE_BYTES:
        return
    while _returned:
        loan = _returned.pop()
        if _loans.pop(id(loan), None) is not None:
            _spare.setdefault(loan.size, []).append(loan)
            _spare.move_to_end(loan.size)
            _spare_bytes += loan.size
    limit = max(_MINIMUM_SPARE_BYTES, max(_recent_needs) * 5 // 4)
    while _spare_bytes > limit and _spare:
        size, loans = next(iter(_spare.items()))
        if loans:
            loans.pop()
            _spare_bytes -= size
        else:
            del _spare[size]


def allocate(layout: Layout) -> Value:
    """Return a value of the given layout, with an address and contents yet to be written."""
    if layout.nbytes <= _SMALL_BYTES:
        return _unpooled(layout)
    step = 1 << max(6, layout.nbytes.bit_length() - 3)  # Wastes at most a quarter, untouched.
    size = -(-layout.nbytes // step) * step
    block, start = _reuse(size) or _fresh(size)
    skip = -start % _ALIGNMENT
    value = Value(layout, np.ndarray(layout.shape, layout.dtype._numpy, block[0], skip))
    value.address, value.lease = start + skip, Lease()
    loan = _Loan(value.lease, _returned.append)
    loan.block, loan.address, loan.size = block, start, size
    value.lease.loan = id(loan)
    _loans[id(loan)] = loan
    return value


def _unpooled(layout: Layout) -> Value:
    memory: Any = np.empty(layout.nbytes + _ALIGNMENT, np.uint8)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))  # Quicker than ``address``.
    skip = -start % _ALIGNMENT
    value = Value(layout, np.ndarray(layout.shape, layout.dtype._numpy, memory, skip))
    value.address = start + skip
    return value


def _reuse(size: int) -> tuple[Any, int] | None:
    global _spare_bytes
    loans = _spare.get(size)
    while loans:
        loan = loans.pop()
        _spare_bytes -= size
        if refcounts.holders(loan.block) == [0]:  # Else some array still looks into it.
            return loan.block, loan.address
    return None


def _fresh(size: int) -> tuple[Any, int]:
    global _spare_bytes
    counts["BufferAllocate"] += 1
    try:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
    except MemoryError:
        _spare.clear()
        _spare_bytes = 0
        memory = np.empty(size + _ALIGNMENT, np.uint8)
    return [memory], address(memory)
