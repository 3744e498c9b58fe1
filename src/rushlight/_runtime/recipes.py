"""All that a plan is compiled from. It holds no data, so a plan keeps it, to explain itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight._compiler import pipeline, symbols, tracing
from rushlight._compiler.memory import Schedule
from rushlight._compiler.nodes import Graph
from rushlight._core import dtypes

CONSTANTS = (0, 1)  # These lead the integers, so that whatever equals them stays a constant.


class Compiled(NamedTuple):
    trace: symbols.Trace
    graph: Graph
    scalar_types: list[dtypes.dtype]
    schedule: Schedule


@dataclass(frozen=True, eq=False)
class Recipe:
    recording: tracing.Recording
    expendable: Sequence[int]
    integers: tuple[int, ...]
    leaders: Sequence[int]  # Each integer is taken to equal, always, the one at this position.
    threads: int = 1

    def compile(self) -> Compiled:
        """Run the passes. They give the same kernels each time."""
        trace = symbols.Trace()
        traced = [
            x if x in CONSTANTS else trace.argument(x, self.integers[x]) for x in self.leaders
        ]
        graph, scalar_types = tracing.trace(self.recording, traced[len(CONSTANTS) :])
        # A watch that fires has the batch run again, which needs every input as it was.
        expendable = frozenset(() if graph.watches else self.expendable)
        return Compiled(trace, graph, scalar_types, pipeline.schedule(graph, expendable))
