"""The attributes and methods through which a tensor meets autograd."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._ops.table import attribute, method
from rushlight._tensor import backward as engine
from rushlight._tensor import tape
from rushlight._tensor.tape import Edge
from rushlight._tensor.tensor import Tensor, VersionCounter, on_storage, requires_grad

Tensors = Tensor | Sequence[Tensor]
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
    return alias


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

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call ``hook`` with each gradient of this tensor. It may return one to use instead."""
    node, output = _edge("register_hook: this tensor", self)
    if self._grad_fn is None:
        hooks = self._hooks = {} if self._hooks is None else self._hooks
    else:
        node.hooks = node.hooks or {}
        hooks = node.hooks.setdefault(output, {})
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def _edge(what: str, tensor: Tensor) -> Edge:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} must be a Tensor, not {type(tensor).__name__}")
    if (edge := tape.edge_of(tensor)) is None:
        raise RuntimeError(f"{what} does not require grad and does not have a grad_fn")
    return edge


def _several(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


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
        if grad is None:
            if tensor.numel() != 1 or tensor.dtype.is_complex:
                raise RuntimeError("grad can be implicitly created only for real scalar outputs")
            grad = tensor.new_ones(tensor.shape)
        elif grad.shape != tensor.shape or grad.dtype.is_complex != tensor.dtype.is_complex:
            raise RuntimeError(
                f"gradient {at} is {grad.dtype} {list(grad.shape)}, "
                f"but its output is {tensor.dtype} {list(tensor.shape)}"
            )
        roots.append((edge, grad))
    return roots


def _run(
    outputs: Tensors, grads: OptionalTensors, inputs: Any, retain: bool | None, create: bool
) -> list[Tensor | None]:
    wanted = None if inputs is None else [_edge("a differentiated tensor", x) for x in inputs]
    if wanted == []:
        raise RuntimeError("inputs cannot be empty")
    keep = create if retain is None else retain
    return engine.run(_roots(outputs, grads), wanted, keep_graph=keep, create_graph=create)


def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of ``tensors`` to the ``grad`` of every leaf, or of ``inputs`` only."""
    chosen = None if inputs is None else list({id(x): x for x in _several(inputs)}.values())
    found = _run(tensors, grad_tensors, chosen, retain_graph, create_graph)
    for tensor, grad in zip(chosen or (), found):
        if grad is None or tensor.retains_grad:  # The pass itself has filled a retained grad.
            continue
        if create_graph:
            tape.accumulate(tensor, grad)
        else:
            tape.without_grad(tape.accumulate, tensor, grad)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Return the gradient of ``outputs`` with respect to each of ``inputs``."""
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True cannot be combined with allow_unused=False")
    chosen = _several(inputs)
    found = _run(outputs, grad_outputs, chosen, retain_graph, create_graph)
    if materialize_grads:
        return tuple(
            x.new_zeros(x.shape, requires_grad=create_graph) if each is None else each
            for x, each in zip(chosen, found)
        )
    if not allow_unused and any(each is None for each in found):
        raise RuntimeError(
            "one of the differentiated tensors has not been used in the graph; "
            "pass allow_unused=True to get None for it"
        )
    return tuple(found)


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
