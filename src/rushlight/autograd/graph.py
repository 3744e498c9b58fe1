"""Hooks on the tape: on what it saves, and on the gradients of several tensors at once."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rushlight._ops.history import GradientEdge, RemovableHandle
from rushlight._tensor import backward as engine
from rushlight._tensor import naming, tape, writes
from rushlight._tensor.tensor import Tensor

__all__ = [
    "GradientEdge",
    "Node",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]

GradientEdge.__module__ = __name__


class _AnyNode(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, tape.GradFn)


class Node(metaclass=_AnyNode):
    """Every ``grad_fn`` counts as an instance."""


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Return the place on the tape to which ``tensor``'s gradient goes."""
    if (edge := tape.edge_of(tensor)) is None:
        raise RuntimeError("a tensor that does not require grad has no gradient edge")
    return GradientEdge(*edge)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell autograd of a change that it could not see, such as one made through NumPy."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        writes.bump_version(each)


class _Packings(threading.local):
    def __init__(self) -> None:
        self.outer: list[tape.Packing | None] = []
        self.refusal: str | None = None


_packings = _Packings()


class saved_tensors_hooks:
    """Within this, the tape keeps ``pack_hook(tensor)`` in place of each tensor that it saves.

    A backward pass gets the tensor back from ``unpack_hook``. Only the innermost pair applies.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        if _packings.refusal is not None:
            raise RuntimeError(_packings.refusal)
        _packings.outer.append(tape.mode.packing)
        heeding_names = naming.ignored(False)  # The hooks are called from inside ops.
        tape.mode.packing = heeding_names(self.pack_hook), heeding_names(self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        tape.mode.packing = _packings.outer.pop()


class save_on_cpu(saved_tensors_hooks):
    """Within this, saved tensors wait in host memory. Those already there are not copied."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.cpu(), x.device), lambda packed: packed[0].to(packed[1]))


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """Within this, using ``saved_tensors_hooks`` raises ``RuntimeError(error_message)``."""
    if tape.mode.packing is not None:
        raise RuntimeError(error_message)
    before, _packings.refusal = _packings.refusal, error_message
    try:
        yield
    finally:
        _packings.refusal = before


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: str = "all"
) -> RemovableHandle:
    """Call ``fn`` once in each backward pass that computes a gradient of any of ``tensors``.

    In mode "all" it gets the list of all their gradients, with None for those that the pass does
    not compute. In mode "any" it gets the first gradient that is ready.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"mode must be 'all' or 'any', not {mode!r}")
    if mode == "any":
        tensors = [each for each in tensors if each.requires_grad]
    watch = _Watch([get_gradient_edge(each).node for each in tensors], fn, mode == "all")
    hooks = [functools.partial(watch.receive, at) for at in range(len(tensors))]
    return _Handles([tensor.register_hook(hook) for tensor, hook in zip(tensors, hooks)])


class _Watch:
    def __init__(self, nodes: list[tape.GradFn], report: Callable[[Any], None], all: bool) -> None:
        self.nodes, self.report, self.wants_all = nodes, report, all
        # For each pass, the gradients so far by position; None once they have been reported.
        self.passes: weakref.WeakKeyDictionary[engine.Pass, dict[int, Tensor] | None]
        self.passes = weakref.WeakKeyDictionary()

    def receive(self, at: int, grad: Tensor) -> None:
        running = engine.current()
        assert running is not None
        if running not in self.passes:
            self.passes[running] = {}
            running.at_end.append(self._finish)  # A node that is due may get no gradient.
        if (grads := self.passes[running]) is not None:
            grads[at] = grad
            if not self.wants_all or len(grads) >= sum(map(running.visits, self.nodes)):
                self._finish()

    def _finish(self) -> None:
        running = engine.current()
        assert running is not None
        grads, self.passes[running] = self.passes[running], None
        if grads and self.wants_all:
            self.report([grads.get(at) for at in range(len(self.nodes))])
        elif grads:
            self.report(*grads.values())


class _Handles(RemovableHandle):
    def __init__(self, handles: list[RemovableHandle]) -> None:
        super().__init__({})
        self.handles = handles

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()
