"""The record of how tensors were computed, for reverse-mode differentiation.

Edges only ever point to older nodes, and nodes hold storages rather than tensors, so the tape has
no cycles and its order of creation is a topological order.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core.layout import Layout
from rushlight._core.names import Names
from rushlight._tensor import naming, strided_grads
from rushlight._tensor.storage import Storage
from rushlight._tensor.tensor import Tensor, VersionCounter, detached, on_storage, on_value

Grads = Sequence[Tensor | None]
Edge = tuple["GradFn", int]  # A node, and which of its outputs.
Hooks = dict[int, Callable[[Tensor], Tensor | None]]
NodeHooks = dict[int, Callable[..., Grads | None]]
# What to keep in place of a saved tensor, and how to get the tensor back from that.
Packing = tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]]

orders = itertools.count()


class _Mode(threading.local):
    enabled = True
    inference = False
    packing: Packing | None = None


mode = _Mode()


class GradFn:
    """One step of a backward pass: from gradients of ``outputs`` to gradients along ``edges``."""

    def __init__(self, name: str, edges: Sequence[Edge | None], outputs: Sequence[Layout]) -> None:
        self._name = name
        self.edges = edges
        self.outputs = outputs
        self.order = next(orders)

    hooks: dict[int, Hooks] | None = None  # By output.
    origin: Any = None  # The user's op that made this, if a trap was set then.
    event = 0  # The same, as a profiler's event.
    runs_user_code = False
    names: dict[int, Names | None] | None = None  # Of the outputs, for their gradients.
    retainers: dict[int, weakref.ref[Tensor]] | None = None
    around: tuple[NodeHooks, NodeHooks] | None = None  # Hooks for before ``apply``, and after.

    def names_of(self, output: int) -> Names | None:
        return self.names.get(output) if self.names else None

    def apply(self, grads: Grads) -> Grads:
        raise NotImplementedError

    def saved_now(self) -> list[tuple[str, Tensor]]:
        """Return, with their names, the tensors that ``apply`` will read."""
        return []

    def release(self) -> None:
        """Drop what was saved for ``apply``."""

    def name(self) -> str:
        return self._name

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.edges)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


class AccumulateGrad(GradFn):
    """Where a leaf's gradient ends up."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__("AccumulateGrad", (), (variable._layout,))
        self.variable = variable

    def names_of(self, output: int) -> Names | None:
        return self.variable._names

    def suits(self, layout: Layout) -> bool:
        """Whether this node still serves the leaf, whose ``data`` may have been replaced."""
        ours = self.outputs[0]
        return ours is layout or (
            (ours.shape, ours.dtype, ours.device) == (layout.shape, layout.dtype, layout.device)
        )

    def apply(self, grads: Grads) -> Grads:
        if grads[0] is not None and self.variable._tracked:
            accumulate(self.variable, grads[0])
            if hooks := self.variable._post_accumulate_grad_hooks:
                for hook in list(hooks.values()):
                    with naming.ignored(False):
                        returned = hook(self.variable)
                    if returned is not None:
                        raise RuntimeError("a post-accumulate-grad hook must return None")
        return ()


def accumulate(tensor: Tensor, grad: Tensor) -> None:
    """Add to ``tensor.grad``, which is never an alias of anything else."""
    if tensor._grad is not None:
        tensor._grad = tensor._grad + grad if mode.enabled else tensor._grad.add_(grad)
    elif grad._layout.strides == tensor._layout.strides:
        tensor._grad = grad.clone()
    else:
        tensor._grad = strided_grads.empty_like(tensor).copy_(grad)
    if tensor._names:
        naming.set_names(tensor._grad, tensor._names)


class StridedBackward(GradFn):
    """Stands for any view, once a write has given its base a new history."""

    def __init__(self, view: Tensor, base: Tensor) -> None:
        super().__init__("AsStridedBackward0", (edge_of(base),), (view._layout,))
        self.base = base._layout

    def apply(self, grads: Grads) -> Grads:
        assert grads[0] is not None
        return (strided_grads.of_base(grads[0], self.outputs[0], self.base),)


def edge_of(tensor: Tensor) -> Edge | None:
    """Return where the gradient of ``tensor`` goes, if anywhere."""
    if tensor._restriction and tensor._made_at not in (None, tensor._version):
        raise _outdated(tensor)
    if (grad_fn := current_grad_fn(tensor)) is not None:
        return grad_fn, tensor._output
    if not tensor._tracked:
        return None
    node = tensor._accumulator and tensor._accumulator()
    if node is None or not node.suits(tensor._layout):
        node = AccumulateGrad(tensor)
        tensor._accumulator = weakref.ref(node)
    return node, 0


def current_grad_fn(tensor: Tensor) -> GradFn | None:
    base = tensor._base
    if base is not None and base._grad_fn is not tensor._base_fn and base._grad_fn is not None:
        if tensor._restriction:
            raise _outdated(tensor)
        reattach(tensor, StridedBackward(tensor, base))
    return tensor._grad_fn


def nodes_since(order: int, tensors: Iterable[Tensor]) -> set[GradFn]:
    """Return the nodes of the tensors' histories that were made since ``order`` was drawn."""
    stack = [x._grad_fn for each in tensors for x in (each, each._base) if x is not None]
    found: set[GradFn] = set()
    while stack:
        node = stack.pop()
        if node is not None and node.order > order and node.edges and node not in found:
            found.add(node)
            stack += [edge[0] for edge in node.edges if edge]
    return found


def _outdated(view: Tensor) -> RuntimeError:
    return RuntimeError(
        f"this view {view._restriction}, and its base has since been modified in-place; "
        "clone() the view first"
    )


def attach(tensor: Tensor, grad_fn: GradFn, output: int = 0) -> None:
    """Make ``grad_fn`` the history of ``tensor``."""
    if tensor.retains_grad and tensor._grad_fn is not None:
        tensor._grad_fn.retainers.pop(tensor._output, None)
        retain(tensor, grad_fn, output)
    tensor._tracked = True
    tensor._grad_fn = grad_fn
    tensor._output = output
    if tensor._base is not None:
        tensor._base_fn = tensor._base._grad_fn


def reattach(tensor: Tensor, grad_fn: GradFn, output: int = 0) -> None:
    """Like ``attach``, for a tensor that users hold already, and may have named."""
    attach(tensor, grad_fn, output)
    if tensor._names:
        naming.set_names(tensor, tensor._names)


def retain(tensor: Tensor, grad_fn: GradFn, output: int) -> None:
    grad_fn.retainers = (grad_fn.retainers or {}) | {output: weakref.ref(tensor)}


def differentiable(layout: Layout) -> bool:
    return layout.dtype.is_floating_point or layout.dtype.is_complex


def view_of(tensor: Tensor, layout: Layout) -> Tensor:
    """Return a view of ``tensor``. The caller gives it a history."""
    view = on_storage(tensor._storage, layout)
    base = view._base = tensor if tensor._base is None else tensor._base
    if base._tracked:
        view._base_fn = base._grad_fn
        view._made_at = (tensor._counter or tensor._storage).version
    if tensor._counter is not None:
        view._counter = tensor._counter
    if tensor._restriction:
        view._restriction = tensor._restriction
    if not mode.enabled:
        view._restriction = MADE_WITHOUT_GRAD
    return view


def standalone(view: Tensor) -> Tensor:
    """Make a view of an op's own temporary an ordinary new tensor."""
    view._base, view._restriction = None, ""
    return view


MADE_WITHOUT_GRAD = "was made in no_grad mode"
ONE_OF_SEVERAL = "is one of several that one op returned"


class Saved:
    """A tensor kept for a backward pass. Its contents are read then, not now."""

    __slots__ = ("storage", "layout", "counter", "version", "edge", "output", "restore")
    storage: Storage
    counter: VersionCounter | None

    def __init__(self, tensor: Tensor, output: int | None = None) -> None:
        """Give ``output`` for a result of the node that saves it, which must not hold itself."""
        self.point_at(tensor)
        self.edge = edge_of(tensor) if output is None else None
        self.output = output
        self.restore: Callable[[], Tensor] | None = None
        if mode.packing is not None:
            self._pack(tensor, *mode.packing)

    def _pack(
        self, tensor: Tensor, pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor]
    ) -> None:
        # A hook that kept a result itself would make a cycle through the node.
        packed = without_grad(pack, tensor if self.output is None else detached(tensor))
        self.restore = lambda: unpack(packed)
        self.storage = self.counter = None  # type: ignore[assignment]

    def freeze(self) -> None:
        """Keep the contents as they are now, so that later writes neither show nor raise."""
        if self.restore is not None:
            return
        copy = on_storage(self.storage, self.layout)
        # Values are immutable, so only memory that outsiders can write has to be copied.
        copy = (
            copy.clone() if self.storage.is_shared() else on_value(self.storage.value, self.layout)
        )
        self.point_at(copy)
        self.restore = lambda: copy

    def point_at(self, tensor: Tensor) -> None:
        self.storage, self.layout = tensor._storage, tensor._layout
        self.counter = tensor._counter
        self.version = (self.counter or self.storage).version

    def unpack(self, owner: GradFn) -> Tensor:
        edge = self.edge if self.output is None else (owner, self.output)
        if self.restore is not None:
            return _restored(self.restore(), edge)
        # A leaf is read as it is now, since its ``data`` may have been replaced.
        leaf = edge[0].variable if edge and type(edge[0]) is AccumulateGrad else None
        version = (self.counter or self.storage).version if leaf is None else leaf._version
        if version != self.version:
            raise RuntimeError(
                f"{owner.name()} needs a {self.layout.dtype} tensor of sizes "
                f"{list(self.layout.shape)} that has been modified by an inplace operation: it is "
                f"at version {version}, and was saved at version {self.version}. "
                "Use the out-of-place form, or clone() the tensor first."
            )
        if leaf is not None:
            return leaf
        tensor = on_storage(self.storage, self.layout)
        if self.counter is not None:
            tensor._counter = self.counter
        if edge is not None and differentiable(self.layout):
            attach(tensor, *edge)
        return tensor

    def unpack_as(self, owner: GradFn, names: Names | None) -> Tensor:
        """Unpack for a user's code, which expects the names that it saw when this was saved."""
        tensor, enabled = self.unpack(owner), mode.enabled
        try:
            mode.enabled = True  # An alias must keep the history.
            return naming.with_names(tensor, names)
        finally:
            mode.enabled = enabled


def unpacked_now(name: str, values: Iterable[Any]) -> list[tuple[str, Tensor]]:
    """Return the saved tensors among ``values``, unchecked, but for any that a hook has packed."""
    return [
        (name, on_storage(x.storage, x.layout)) for x in values if type(x) is Saved and x.storage
    ]


def _restored(unpacked: object, edge: Edge | None) -> Tensor:
    if not isinstance(unpacked, Tensor):
        raise TypeError(f"an unpack hook must return a Tensor, not {type(unpacked).__name__}")
    tensor = detached(unpacked)
    if edge is not None and differentiable(tensor._layout):
        attach(tensor, *edge)
    return tensor


def already_released(grad_fn: GradFn) -> RuntimeError:
    return RuntimeError(
        f"Trying to backward through the graph a second time: {grad_fn.name()} has released what "
        "it saved. Pass retain_graph=True to the first backward() or grad()."
    )


def without_grad(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    enabled = mode.enabled
    try:
        mode.enabled = False
        return function(*args, **kwargs)
    finally:
        mode.enabled = enabled
