"""Turn an op's declared derivatives into a node on the tape.

A derivative is a function whose parameter names say what it needs, and only that is saved:
``grad``, ``result``, any of the op's own parameters, or ``NAME_shape`` or ``NAME_layout`` of one.
For an op with several results ``grad`` is a list, ``result`` the first, and ``results`` all.
It is keyed by the parameter whose gradient it returns. Under a tuple of names, or the name of a
list of tensors, it returns a sequence. Broadcasting and promotion are undone for it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from rushlight._tensor import tape
from rushlight._tensor.tape import Edge, GradFn, Grads, Saved
from rushlight._tensor.tensor import Tensor, requires_grad

Declared = Mapping[Any, Callable[..., Any]]
# From a parameter's name and all the arguments: whether to save it as it is now, like a copy.
Freezes = Callable[[str, dict[str, Any]], bool]


class Derivative:
    __slots__ = ("names", "several", "function", "needs")

    def __init__(self, names: str | tuple[str, ...], function: Callable[..., Any]) -> None:
        self.several = not isinstance(names, str)
        self.names = (names,) if isinstance(names, str) else names
        self.function = function
        self.needs = function.__code__.co_varnames[1 : function.__code__.co_argcount]


class OpBackward(GradFn):
    """Holds the derivatives whose inputs need gradients, and what those ask to have saved."""

    def __init__(self, name: str, derivatives: list[Derivative], bound: dict[str, Any]) -> None:
        edges: list[Edge | None] = []
        self.steps = []
        self.saved: dict[str, Any] | None = {}
        for derivative in derivatives:
            inputs, several = [bound[each] for each in derivative.names], derivative.several
            if isinstance(inputs[0], (list, tuple)):
                inputs, several = list(inputs[0]), True
            found = [tape.edge_of(x) if _wants_grad(x) else None for x in inputs]
            if any(found):
                edges += found
                self.steps.append((derivative, several))
                for need in derivative.needs:
                    if need not in self.saved:
                        self.saved[need] = _save(need, bound)
        super().__init__(name, edges, ())

    def adopt(self, result: Tensor | tuple[Tensor, ...]) -> None:
        """Become the history of what the op returned."""
        assert self.saved is not None
        self.many = isinstance(result, tuple)
        results = result if isinstance(result, tuple) else (result,)
        self.outputs = [each._layout for each in results]
        if "result" in self.saved:
            self.saved["result"] = Saved(results[0], output=0)
        if "results" in self.saved:
            self.saved["results"] = [Saved(each, output) for output, each in enumerate(results)]
        for output, each in enumerate(results):
            if tape.differentiable(each._layout):
                tape.attach(each, self, output)

    def freeze(self, freezes: Freezes, bound: dict[str, Any]) -> None:
        """Put the saved arguments that ``freezes`` picks beyond the reach of later writes."""
        for name, saved in (self.saved or {}).items():
            if type(saved) is Saved and freezes(name, bound):
                saved.freeze()

    def follow(self, result: Tensor, target: Tensor) -> None:
        """Note that the result now lives in ``target``, where later writes will change it."""
        saved = self.saved and self.saved.get("result")
        if saved and saved.storage is result._storage and result.dtype is target.dtype:
            saved.point_at(target)

    def apply(self, grads: Grads) -> Grads:
        if self.saved is None:
            raise tape.already_released(self)
        values = {name: _unpack(each, self) for name, each in self.saved.items()}
        # For a holomorphic op, conjugating on both sides is the same as conjugating the Jacobian.
        conjugate = self.outputs[0].dtype.is_complex
        grad = self._gather(grads) if self.many else grads[0]
        if conjugate:
            grad = _conjugated(grad)
        found: list[Tensor | None] = []
        for derivative, several in self.steps:
            given = derivative.function(grad, *[values[need] for need in derivative.needs])
            found += given if several else (given,)
        return _conjugated(found) if conjugate else found

    def _gather(self, grads: Grads) -> list[Tensor]:
        like = next(grad for grad in grads if grad is not None)
        pairs = zip(grads, self.outputs)
        return [like.new_zeros(layout.shape) if grad is None else grad for grad, layout in pairs]

    def saved_now(self) -> list[tuple[str, Tensor]]:
        return [
            pair
            for name, each in (self.saved or {}).items()
            for pair in tape.unpacked_now(name, each if type(each) is list else [each])
        ]

    def release(self) -> None:
        # A node that saved no tensor can run again, as in PyTorch, where an operand is always one.
        saved = self.saved or {}
        if "input" in saved or "other" in saved or any(map(_holds_tensor, saved.values())):
            self.saved = None


def _wants_grad(value: object) -> bool:
    return isinstance(value, Tensor) and requires_grad(value)


def _save(need: str, bound: dict[str, Any]) -> Any:
    if need in ("result", "results"):
        return None
    if need in bound:
        return _pack(bound[need])
    if need.endswith("_layout"):
        return bound[need.removesuffix("_layout")]._layout
    value = bound[need.removesuffix("_shape")]
    if isinstance(value, (list, tuple)):
        return [each._layout.shape for each in value]
    return value._layout.shape


def _pack(value: Any) -> Any:
    if isinstance(value, Tensor):
        return Saved(value)
    return [_pack(each) for each in value] if isinstance(value, list) else value


def _unpack(value: Any, owner: GradFn) -> Any:
    if type(value) is Saved:
        return value.unpack(owner)
    return [_unpack(each, owner) for each in value] if type(value) is list else value


def _holds_tensor(value: object) -> bool:
    return type(value) is Saved or (type(value) is list and any(map(_holds_tensor, value)))


def _conjugated(grads: Any) -> Any:
    if isinstance(grads, list):
        return [_conjugated(grad) for grad in grads]
    return None if grads is None else grads.conj()
