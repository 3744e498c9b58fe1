"""Counts of what the runtime did, by name."""

from __future__ import annotations

import sys
from collections import defaultdict
from types import CodeType
from typing import Any

counts: defaultdict[str, int] = defaultdict(int)
# The code that every op's function shares. It counts in ``entry.calls``, for speed.
op_code: set[CodeType] = set()


def count_fallback(formula: str) -> None:
    """Count each op that the caller is inside as a fallback, and so not as a recorded op.

    Looking at the stack here spares all other ops from tracking which of them is running.
    """
    frame: Any = sys._getframe(1)
    found = False
    while frame is not None:
        if frame.f_code in op_code and (entry := frame.f_locals["entry"]).is_public:
            found = True
            if entry.last_fallback != entry.calls:  # Else this call has been counted.
                entry.last_fallback = entry.calls
                entry.fallbacks += 1
                counts[f"aten::{entry.label}"] += 1
        frame = frame.f_back
    if not found:
        counts[f"aten::{formula}"] += 1
