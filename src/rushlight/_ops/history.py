"""The attributes and methods through which a tensor meets autograd."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rushlight._core.names import Clash, Name, matched
from rushlight._ops.name_guard import explained
from rushlight._ops.table import attribute, functions, method
from rushlight._tensor import backward as engine
from rushlight._tensor import naming, tape
from rushlight._tensor.tape import Edge, GradFn
from rushlight._tensor.tensor import Tensor, VersionCounter, on_storage, requires_grad


class GradientEdge(NamedTuple):
    """Stands for a tensor in ``grad`` and ``backward``, without keeping its data."""

    node: GradFn
    output_nr: int
    ownership_token: Any = None  # Not needed here, where holding a node keeps its graph.


Tensors = Tensor | GradientEdge | Sequence[Tensor | GradientEdge]
OptionalTensors = Tensor | Sequence[Tensor | None] | None


@attribute
def grad_fn(self: Tensor) -> tape.GradFn | None:
    """The node that made this tensor, or None for a leaf."""
    return tape.current_grad_fn(self)


@attribute
def is_leaf(self: Tensor) -> bool:
    """Whether this tensor has no history."""
    return tape.current_grad_fn(self) is None


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Say whether this leaf should get gradients, and return it."""
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad must be a bool, not {type(requires_grad).__name__}")
    if tape.current_grad_fn(self) is not None and not requires_grad:
        raise RuntimeError("requires_grad can be changed only on leaf tensors; use detach()")
    if requires_grad and not tape.differentiable(self._layout):
        raise RuntimeError(
            f"only floating point and complex tensors can require grad, not {self.dtype}"
        )
    self._tracked = requires_grad
    return self


def _set_requires_grad(self: Tensor, value: bool) -> None:
    if not isinstance(value, bool):
        raise RuntimeError(f"requires_grad must be a bool, not {type(value).__name__}")
    if not self.is_leaf:
        raise RuntimeError("requires_grad can be set only on leaf tensors; use detach()")
    requires_grad_(self, value)


def _data(self: Tensor) -> Tensor:
    alias = on_storage(self._storage, self._layout)
    alias._counter = VersionCounter()
    return naming.set_names(alias, self._names) if self._names else alias


def _set_data(self: Tensor, source: Tensor) -> None:
    if not isinstance(source, Tensor):
        raise TypeError(f"data must be a Tensor, not {type(source).__name__}")
    if requires_grad(self) and not tape.differentiable(source._layout):
        raise RuntimeError("the data of a tensor that requires grad must be floating or complex")
    if source._storage is not self._storage:
        counter = VersionCounter()
        counter.version = self._version
        self._counter, self._base = counter, None
    self._storage, self._layout = source._storage, source._layout
    naming.set_names(self, source._names)


setattr(Tensor, "requires_grad", property(requires_grad, _set_requires_grad))  # noqa: B010
setattr(Tensor, "data", property(_data, _set_data))  # noqa: B010


@method
def detach_(self: Tensor) -> Tensor:
    """Drop this tensor's history, and return it."""
    if self._base is not None:
        raise RuntimeError("a view cannot be detached in-place; use detach()")
    self._tracked, self._grad_fn, self._output = False, None, 0
    return self


@method
def is_inference(self: Tensor) -> bool:
    """Return False: what is made in ``inference_mode`` is an ordinary tensor here."""
    return False


functions.update(detach_=detach_, is_inference=is_inference)


@method
def retain_grad(self: Tensor) -> None:
    """Have backward passes fill this tensor's ``grad``, although it is not a leaf."""
    node, output = _edge("retain_grad: this tensor", self)
    if self._grad_fn is not None:
        self.retains_grad = True
        tape.retain(self, node, output)


class RemovableHandle:
    """Takes a hook out of the dict that it was put in."""

    _ids = itertools.count()

    def __init__(self, hooks: dict[int, Any]) -> None:
        self._hooks = hooks
        self.id = next(self._ids)

    def remove(self) -> None:
        self._hooks.pop(self.id, None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._hooks, self.id  # As PyTorch pickles its own.

    def __setstate__(self, state: Any) -> None:
        self._hooks, self.id = state.values() if isinstance(state, dict) else state[:2]

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(hooks: dict[int, Any], hook: Callable[..., Any]) -> RemovableHandle:
    """Put ``hook`` last in ``hooks``."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call ``hook`` with each gradient of this tensor. It may return one to use instead."""
    node, output = _edge("register_hook: this tensor", self)
    if self._grad_fn is None:
        hooks = self._hooks = {} if self._hooks is None else self._hooks
    else:
        node.hooks = node.hooks or {}
        hooks = node.hooks.setdefault(output, {})
    return add_hook(hooks, hook)


@method
def register_post_accumulate_grad_hook(
    self: Tensor, hook: Callable[[Tensor], None]
) -> RemovableHandle:
    """Call ``hook`` with this leaf each time that a backward pass has added to its ``grad``."""
    if not (requires_grad(self) and self.is_leaf):
        raise RuntimeError("a post-accumulate-grad hook needs a leaf tensor that requires grad")
    if self._post_accumulate_grad_hooks is None:
        self._post_accumulate_grad_hooks = {}
    return add_hook(self._post_accumulate_grad_hooks, hook)


def _register_node_prehook(self: GradFn, hook: Callable[..., Any]) -> RemovableHandle:
    """Call ``hook(grad_outputs)`` before this node runs. It may return others to use."""
    self.around = self.around or ({}, {})
    return add_hook(self.around[0], hook)


def _register_node_hook(self: GradFn, hook: Callable[..., Any]) -> RemovableHandle:
    """Call ``hook(grad_inputs, grad_outputs)`` after this node. It may return new inputs."""
    self.around = self.around or ({}, {})
    return add_hook(self.around[1], hook)


setattr(GradFn, "register_prehook", _register_node_prehook)  # noqa: B010
setattr(GradFn, "register_hook", _register_node_hook)  # noqa: B010
setattr(GradFn, "metadata", property(lambda self: vars(self).setdefault("_metadata", {})))  # noqa: B010


@attribute
def output_nr(self: Tensor) -> int:
    """Which of ``grad_fn``'s outputs this tensor is."""
    return self._output if tape.current_grad_fn(self) else 0


def _edge(what: str, tensor: Tensor | GradientEdge) -> Edge:
    if isinstance(tensor, GradientEdge):
        return tensor.node, tensor.output_nr
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a Tensor, not {type(tensor).__name__}")
    if (edge := tape.edge_of(tensor)) is None:
        raise RuntimeError(f"{what} does not require grad and does not have a grad_fn")
    return edge


def _several(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, (Tensor, GradientEdge)) else tuple(tensors)


def _values(inputs: Any) -> tuple[Any, ...]:
    return _several(inputs.values() if isinstance(inputs, Mapping) else inputs)


def _roots(outputs: Tensors, grads: OptionalTensors) -> list[tuple[Edge, Tensor]]:
    tensors = _several(outputs)
    given = (None,) * len(tensors) if grads is None else _several(grads)
    if not all(each is None or isinstance(each, Tensor) for each in given):
        raise TypeError("each gradient must be a Tensor or None")
    if len(given) != len(tensors):
        raise RuntimeError(f"got {len(tensors)} tensors but {len(given)} gradients")
    roots = []
    for at, (tensor, grad) in enumerate(zip(tensors, given)):
        edge = _edge(f"element {at} of tensors", tensor)
        layout = tensor._layout if isinstance(tensor, Tensor) else edge[0].outputs[edge[1]]
        if grad is None:
            if layout.numel != 1 or layout.dtype.is_complex:
                raise RuntimeError("grad can be implicitly created only for real scalar outputs")
            grad = functions["ones"](layout.shape, dtype=layout.dtype, device=layout.device)
        elif grad.shape != layout.shape or grad.dtype.is_complex != layout.dtype.is_complex:
            raise RuntimeError(
                f"gradient {at} is {grad.dtype} {list(grad.shape)}, "
                f"but its output is {layout.dtype} {list(layout.shape)}"
            )
        roots.append((edge, grad))
    return roots


def _wanted(inputs: Sequence[Any]) -> list[Edge]:
    if not inputs:
        raise RuntimeError("inputs cannot be empty")
    return [_edge("a differentiated tensor", each) for each in inputs]


def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | Mapping[str, Tensor] | None = None,
) -> None:
    """Add the gradient of ``tensors`` to the ``grad`` of every leaf, or of ``inputs`` only."""
    chosen = [] if inputs is None else list({id(x): x for x in _values(inputs)}.values())
    wanted = None if inputs is None else _wanted(chosen)
    keep = create_graph if retain_graph is None else retain_graph
    roots = _roots(tensors, grad_tensors)
    found = engine.run(roots, wanted, keep_graph=keep, create_graph=create_graph, fills=True)
    for tensor, grad in zip(chosen, found):
        # The pass itself has filled the grads of leaves, and those that are retained.
        if grad is None or not isinstance(tensor, Tensor) or tensor.is_leaf or tensor.retains_grad:
            continue
        with naming.ignored():
            if create_graph:
                tape.accumulate(tensor, grad)
            else:
                tape.without_grad(tape.accumulate, tensor, grad)


def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Return the gradient of ``outputs`` with respect to each of ``inputs``, a dict for a dict.

    With ``is_grads_batched`` there is one pass for each index along the first dim of
    ``grad_outputs``, and the results are stacked.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True cannot be combined with allow_unused=False")
    outputs, chosen = _several(outputs), _values(inputs)
    wanted = _wanted(chosen)
    if materialize_grads and not all(isinstance(each, Tensor) for each in chosen):
        raise RuntimeError("materialize_grads=True needs tensors as inputs, not GradientEdges")

    def one_pass(grads: OptionalTensors, keep: bool) -> list[Tensor | None]:
        roots = _roots(outputs, grads)
        return engine.run(roots, wanted, keep_graph=keep, create_graph=create_graph, fills=False)

    keep = create_graph if retain_graph is None else retain_graph
    if is_grads_batched:
        *earlier, last = _unbatched(grad_outputs)
        passes = [*(one_pass(grads, True) for grads in earlier), one_pass(last, keep)]
        stack = functools.partial(functions["stack"], name=_batch_name(_several(grad_outputs)))
        found = [None if each[0] is None else stack(each) for each in zip(*passes)]
    else:
        found = one_pass(grad_outputs, keep)
    if materialize_grads:
        found = [
            x.new_zeros(x.shape, requires_grad=create_graph, names=x._names)
            if each is None
            else each
            for x, each in zip(chosen, found)
        ]
    if not allow_unused and any(each is None for each in found):
        raise RuntimeError(
            "one of the differentiated tensors has not been used in the graph; "
            "pass allow_unused=True to get None for it"
        )
    return dict(zip(inputs, found)) if isinstance(inputs, Mapping) else tuple(found)


def _unbatched(grads: OptionalTensors) -> list[tuple[Tensor, ...]]:
    given = () if grads is None else _several(grads)
    sizes = {each.shape[0] if isinstance(each, Tensor) and each.ndim else 0 for each in given}
    if len(sizes) != 1 or 0 in sizes:
        raise RuntimeError(
            "is_grads_batched needs a gradient for each output, all with one first size above 0"
        )
    return list(zip(*(each.unbind() for each in given)))


def _batch_name(grads: Sequence[Tensor]) -> Name:
    try:
        return matched(*(each._names[0] for each in grads if each._names))
    except Clash as clash:
        raise explained("grad", clash, grads) from None


def _backward_method(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add this tensor's gradient to the ``grad`` of every leaf that it depends on."""
    backward(self, gradient, retain_graph, create_graph, inputs=inputs)


setattr(Tensor, "backward", _backward_method)  # noqa: B010
