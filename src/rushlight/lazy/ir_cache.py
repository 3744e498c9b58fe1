"""The plans that this process has compiled."""

from __future__ import annotations

import os
import pathlib

from rushlight._insight import dumps
from rushlight._runtime import barrier, plans

__all__ = ["dump", "reset"]


def dump(dot_file_name: str | os.PathLike[str]) -> None:
    """Write the calls of every cached plan to a file, in Graphviz's dot."""
    with barrier.lock:
        recordings = [recipe.recording for recipe in plans.recipes()]
    pathlib.Path(dot_file_name).write_text(dumps.dot(map(dumps.planned, recordings)), "utf-8")


def reset() -> None:
    """Forget every plan, so that each is compiled again. Kernels' machine code is kept."""
    with barrier.lock:
        plans.forget()
