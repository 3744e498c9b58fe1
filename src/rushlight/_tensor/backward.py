"""Walk the tape backwards. Gradients are ordinary ops, so they are recorded and fused too."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence

from rushlight._core.layout import Layout
from rushlight._runtime import barrier
from rushlight._tensor import tape
from rushlight._tensor.tape import AccumulateGrad, Edge, GradFn
from rushlight._tensor.tensor import Tensor


def run(
    roots: Sequence[tuple[Edge, Tensor]],
    wanted: Sequence[Edge] | None,
    *,
    keep_graph: bool,
    create_graph: bool,
) -> list[Tensor | None]:
    """Return the gradients at ``wanted``; with None for that, add to the leaves' ``grad``."""
    barrier.settle_checks()  # A bad batch must raise before it reaches any ``grad``.
    enabled = tape.mode.enabled
    try:
        tape.mode.enabled = create_graph
        return _walk(roots, wanted, keep_graph)
    finally:
        tape.mode.enabled = enabled


def _walk(
    roots: Sequence[tuple[Edge, Tensor]], wanted: Sequence[Edge] | None, keep_graph: bool
) -> list[Tensor | None]:
    targets = {node for node, _ in wanted or ()}
    useful = None if wanted is None else _leading_to(targets, [edge[0] for edge, _ in roots])
    waiting = _Waiting()
    for edge, grad in roots:
        waiting.add(edge, grad)
    found = {}
    while waiting.heap:
        node, grads = waiting.pop()
        if useful is not None and node not in useful and node not in targets:
            continue
        _run_hooks(node, grads)
        if node in targets:
            found[node] = grads
        if (useful is None or node in useful) and any(grad is not None for grad in grads):
            for next_edge, next_grad in zip(node.edges, node.apply(grads)):
                if next_edge is not None and next_grad is not None:
                    waiting.add(next_edge, next_grad)
            if not keep_graph:
                node.release()
    return [found[node][output] if node in found else None for node, output in wanted or ()]


class _Waiting:
    """Gradients summed so far, by node. The newest node has all of its own."""

    def __init__(self) -> None:
        self.heap: list[tuple[int, GradFn]] = []
        self.sums: dict[GradFn, list[Tensor | None]] = {}

    def add(self, edge: Edge, grad: Tensor) -> None:
        node, output = edge
        sums = self.sums.get(node)
        if sums is None:
            sums = self.sums[node] = [None] * len(node.outputs)
            heapq.heappush(self.heap, (-node.order, node))
        grad = _conform(grad, node.outputs[output])
        earlier = sums[output]
        sums[output] = grad if earlier is None else earlier + grad

    def pop(self) -> tuple[GradFn, list[Tensor | None]]:
        _, node = heapq.heappop(self.heap)
        return node, self.sums.pop(node)


def _conform(grad: Tensor, layout: Layout) -> Tensor:
    """Undo the broadcasting and promotion that the forward op applied to an input."""
    if grad._layout.shape != layout.shape:
        grad = grad.sum_to_size(layout.shape)
    if grad._layout.dtype is not layout.dtype:
        if grad.dtype.is_complex and not layout.dtype.is_complex:
            grad = grad.real
        grad = grad.to(layout.dtype)
    return grad


def _leading_to(targets: set[GradFn], roots: Iterable[GradFn]) -> set[GradFn]:
    """Return the nodes that must run for some gradient to reach a target."""
    seen = set(roots)
    stack = list(seen)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge[0] not in seen:
                seen.add(edge[0])
                stack.append(edge[0])
    useful: set[GradFn] = set()
    for node in sorted(seen, key=lambda each: each.order):
        if any(edge and (edge[0] in targets or edge[0] in useful) for edge in node.edges):
            useful.add(node)
    return useful


def _run_hooks(node: GradFn, grads: list[Tensor | None]) -> None:
    by_output = {0: node.variable._hooks} if type(node) is AccumulateGrad else node.hooks
    for output, hooks in (by_output or {}).items():
        for hook in list(hooks.values()) if hooks else ():
            if (grad := grads[output]) is not None and (changed := hook(grad)) is not None:
                if not isinstance(changed, Tensor):
                    raise TypeError(f"a hook returned a {type(changed).__name__} as a gradient")
                if (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
                    raise RuntimeError("a hook changed the sizes or the dtype of a gradient")
                grads[output] = changed
    if node.retainers:
        for output, reference in node.retainers.items():
            if (tensor := reference()) is not None and (grad := grads[output]) is not None:
                tape.accumulate(tensor, grad)
