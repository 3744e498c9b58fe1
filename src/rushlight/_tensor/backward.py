"""Walk the tape backwards. Gradients are ordinary ops, so they are recorded and fused too."""

from __future__ import annotations

import functools
import heapq
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core import interception
from rushlight._core.forks import cached_attribute
from rushlight._core.layout import Layout
from rushlight._runtime import barrier
from rushlight._tensor import naming, tape
from rushlight._tensor.tape import AccumulateGrad, Edge, GradFn, Grads
from rushlight._tensor.tensor import Tensor

_INTERCEPTORS = interception.nodes.active


class Pass:
    """One backward pass, for the hooks and nodes that need to know about it."""

    def __init__(self, roots: list[GradFn], wanted: Sequence[Edge] | None, fills: bool) -> None:
        self.roots, self.outer = roots, _running.innermost
        self.fills = fills or wanted is None  # Whether it adds to any ``grad``.
        self.targets = {node for node, _ in wanted or ()}
        # The nodes to run, or None for all.
        self.useful = None if wanted is None else _leading_to(self.targets, self.reachable)
        if fills and self.useful is not None:
            self.useful.update(node for node in self.targets if type(node) is AccumulateGrad)
        self.notes: dict[str, Any] = {}  # For interceptors, from one node to the next.
        self.at_end: list[Callable[[], object]] = []

    @cached_attribute
    def reachable(self) -> set[GradFn]:
        seen = set(self.roots)
        stack = list(seen)
        while stack:
            for edge in stack.pop().edges:
                if edge is not None and edge[0] not in seen:
                    seen.add(edge[0])
                    stack.append(edge[0])
        return seen

    def visits(self, node: GradFn) -> bool:
        """Whether this pass computes the gradients of ``node``'s outputs."""
        needed = self.useful is None or node in self.useful or node in self.targets
        return needed and node in self.reachable


class _Running(threading.local):
    innermost: Pass | None = None


_running = _Running()


def current() -> Pass | None:
    """Return the pass that the calling thread is in, if any."""
    return _running.innermost


def run(
    roots: Sequence[tuple[Edge, Tensor]],
    wanted: Sequence[Edge] | None,
    *,
    keep_graph: bool,
    create_graph: bool,
    fills: bool,
) -> list[Tensor | None]:
    """Return the gradients at ``wanted``; with None for that, add to every leaf's ``grad``.

    With ``fills``, the leaves among ``wanted`` have theirs added to as well.
    """
    barrier.settle_checks(watches=False)  # A bad batch must raise before it reaches any ``grad``.
    this = Pass([edge[0] for edge, _ in roots], wanted, fills)
    roots = [(edge, for_edge("backward", grad, edge)) for edge, grad in roots]
    before = tape.mode.enabled, _running.innermost, naming.state.ignored
    try:
        tape.mode.enabled, _running.innermost, naming.state.ignored = create_graph, this, True
        found = _walk(this, roots, keep_graph)
        naming.state.ignored = False
        for callback in this.at_end:
            callback()
        return [named(found[x[0]][x[1]], x) if x[0] in found else None for x in wanted or ()]
    finally:
        tape.mode.enabled, _running.innermost, naming.state.ignored = before


def named(grad: Any, edge: Edge | None) -> Any:
    """Gradients travel without names, and take their tensor's wherever a user can see them."""
    if grad is None or edge is None:
        return grad
    return naming.with_names(grad, edge[0].names_of(edge[1]))


def for_edge(op: str, grad: Any, edge: Edge | None) -> Any:
    """Return a gradient that a user gave, once it is known to match its tensor's names."""
    if grad is not None and edge is not None and grad._names:
        node, output = edge
        naming.check_gradient(op, grad, node.names_of(output), node.outputs[output].shape)
    return grad


def _walk(
    this: Pass, roots: Sequence[tuple[Edge, Tensor]], keep_graph: bool
) -> dict[GradFn, Grads]:
    targets, useful = this.targets, this.useful
    waiting = _Waiting()
    for edge, grad in roots:
        waiting.add(edge, grad)
    found: dict[GradFn, Grads] = {}
    while waiting.heap:
        node, grads = waiting.pop()
        if useful is not None and node not in useful and node not in targets:
            continue
        _run_hooks(node, grads)
        if node in targets:
            found[node] = grads
        if (useful is None or node in useful) and any(grad is not None for grad in grads):
            apply = node.apply if node.around is None else functools.partial(_apply_hooked, node)
            results = interception.nodes.call(node, apply, grads) if _INTERCEPTORS else apply(grads)
            for next_edge, next_grad in zip(node.edges, results):
                if next_edge is not None and next_grad is not None:
                    waiting.add(next_edge, next_grad)
            if not keep_graph:
                node.release()
    return found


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
    if grad._layout.device is not layout.device and not grad.is_meta:
        grad = grad.to(layout.device)
    return grad


def _leading_to(targets: set[GradFn], nodes: Iterable[GradFn]) -> set[GradFn]:
    """Return those of ``nodes`` that must run for some gradient to reach a target."""
    useful: set[GradFn] = set()
    for node in sorted(nodes, key=lambda each: each.order):
        if any(edge and (edge[0] in targets or edge[0] in useful) for edge in node.edges):
            useful.add(node)
    return useful


def _run_hooks(node: GradFn, grads: list[Tensor | None]) -> None:
    by_output = {0: node.variable._hooks} if type(node) is AccumulateGrad else node.hooks
    for output, hooks in (by_output or {}).items():
        for hook in list(hooks.values()) if hooks else ():
            if (grad := grads[output]) is not None:
                with naming.ignored(False):
                    changed = hook(named(grad, (node, output)))
                if changed is not None:
                    _check_replacement(grad, changed)
                    grads[output] = for_edge("a hook", changed, (node, output))
    if node.retainers:
        for output, reference in node.retainers.items():
            if (tensor := reference()) is not None and (grad := grads[output]) is not None:
                tape.accumulate(tensor, grad)


def _apply_hooked(node: GradFn, grads: Grads) -> Grads:
    assert node.around is not None
    before, after = (list(hooks.values()) for hooks in node.around)
    own: list[Edge | None] = [(node, output) for output in range(len(grads))]
    for hook in before:
        with naming.ignored(False):
            grads = _replaced(grads, hook(tuple(map(named, grads, own))), own)
    results: Grads = [None] * len(node.edges)
    if any(grad is not None for grad in grads):
        results = [
            None if edge is None or grad is None else _conform(grad, edge[0].outputs[edge[1]])
            for edge, grad in zip(node.edges, node.apply(grads))
        ]
    for hook in after:
        seen = tuple(map(named, results, node.edges)), tuple(map(named, grads, own))
        with naming.ignored(False):
            results = _replaced(results, hook(*seen), node.edges)
    return results


def _replaced(grads: Grads, changed: Grads | None, edges: Sequence[Edge | None]) -> Grads:
    """Return what a node's hook gave in place of ``grads``, if anything."""
    if changed is None:
        return grads
    if not isinstance(changed, (tuple, list)):
        raise TypeError(f"a node's hook must return a tuple or None, not {type(changed).__name__}")
    if len(changed) != len(grads):
        raise RuntimeError(f"a node's hook returned {len(changed)} gradients, not {len(grads)}")
    for grad, each, edge in zip(grads, changed, edges):
        if each is not None:
            _check_replacement(grad, each)
            for_edge("a hook", each, edge)
    return changed


def _check_replacement(grad: Tensor | None, changed: object) -> None:
    if not isinstance(changed, Tensor):
        raise TypeError(f"a hook returned a {type(changed).__name__} as a gradient")
    if grad is None:
        raise RuntimeError("a hook returned a gradient in place of None")
    if (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
        raise RuntimeError("a hook changed the sizes or the dtype of a gradient")
