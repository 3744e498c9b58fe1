"""The passes, in order."""

from __future__ import annotations

from collections.abc import Collection

from rushlight._compiler import inlining, loop_order, memory, merging
from rushlight._compiler.nodes import Graph


def schedule(graph: Graph, expendable: Collection[int]) -> memory.Schedule:
    """Fuse a graph into kernels and place their results. See ``plan_memory`` for ``expendable``."""
    kernels = merging.merge_kernels(inlining.build_kernels(graph), graph)
    kernels = [part for kernel in kernels for part in loop_order.arrange(kernel)]
    return memory.plan_memory(kernels, graph, expendable)
