"""Watch the results of ops, and of the steps of backward passes, for NaNs and infinities.

Only what the user's op returns is watched: inside one, an infinity may be made and then masked.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rushlight._core import errors, interception
from rushlight._names import rules
from rushlight._names.use import tensors_in
from rushlight._runtime import barrier, observers
from rushlight._tensor import backward, tape
from rushlight._tensor.tape import GradFn, Grads
from rushlight._tensor.tensor import Tensor, on_value
from rushlight._tensor.watching import Alarm, watch

# What these return, a program has asked for.
_MAKERS = (rules.new, rules.like, rules.copied)


@dataclass(eq=False)
class _Origin:
    """The user's op that made some nodes of the tape."""

    op: str
    line: str


class _State(threading.local):
    inside = False


_state = _State()
_traps: list[None] = []  # One entry for each ``enable`` that has not been undone.
_anomalies: list[None] = []


def _is_inexact(tensor: Tensor) -> bool:
    return tape.differentiable(tensor._layout)


def _as_it_is_now(tensor: Tensor) -> Tensor:
    """Return an alias that later writes leave alone."""
    storage = tensor._storage
    if storage.is_shared():
        return tape.without_grad(tensor.detach().clone)
    return on_value(storage.value, tensor._layout)


def _on_op(op: Any, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if _state.inside:
        return proceed(*args, **kwargs)
    try:
        _state.inside = True
        given = (*args, *(value for name, value in kwargs.items() if name != "out"))
        tensors = tensors_in(given)
        inputs = [_as_it_is_now(each) for each in tensors if _is_inexact(each)] if _traps else []
        versions, first_node = [each._version for each in tensors], next(tape.orders)
        result = proceed(*args, **kwargs)
        written = [each for each, version in zip(tensors, versions) if each._version != version]
        results = list({id(each): each for each in (*tensors_in([result]), *written)}.values())
        origin = _Origin(op.name, errors.user_line())
        for node in tape.nodes_since(first_node, results):
            node.origin = origin
        if _traps and tensors and op.name_rule not in _MAKERS:
            _watch_op(op, origin, results, inputs, [x for x in given if isinstance(x, float)])
        return result
    finally:
        _state.inside = False


def _watch_op(
    op: Any, origin: _Origin, results: list[Tensor], inputs: list[Tensor], numbers: list[float]
) -> None:
    alarm = Alarm(op.name, elementwise=op.name_rule is rules.unify)
    for each in results:
        value = each._storage.value
        if _is_inexact(each) and not any(value is old._storage.value for old in inputs):
            watch(each, [*inputs, *numbers], alarm, origin.line)


def _leaving(node: GradFn, found: Grads) -> Iterator[tuple[int, Tensor]]:
    """Yield the gradients that leave the node's op."""
    for at, (edge, grad) in enumerate(zip(node.edges, found)):
        if edge and grad is not None and (not node.origin or edge[0].origin is not node.origin):
            yield at, grad


def _on_node(node: GradFn, proceed: Callable[[Grads], Grads], grads: Grads) -> Grads:
    if not node.edges:
        return proceed(grads)  # Adding to ``grad`` is an op, and watched as one.
    was_inside = _state.inside
    try:
        _state.inside = not node.runs_user_code
        saved = [each for each in node.saved_now() if _is_inexact(each)]
        found = proceed(grads)
        _state.inside = True
        _watch_node(node, [each for each in grads if each is not None], saved, found)
        return found
    finally:
        _state.inside = was_inside


def _watch_node(node: GradFn, grads: list[Tensor], saved: list[Tensor], found: Grads) -> None:
    origin, this = node.origin, backward.current()
    assert this is not None
    if not this.notes:
        this.at_end.append(_raise_pending)
    # A composite op is judged by the gradients that reached its first nodes, not by its own.
    if this.notes.get("origin") is not origin or origin is None:
        this.notes.update(origin=origin, grads=[], inner=set())
    if node not in this.notes["inner"]:
        this.notes["grads"] += grads
    this.notes["inner"].update(edge[0] for edge in node.edges if edge)
    site = errors.user_line()
    if origin is not None:
        site += f", as the derivative of {origin.op} at {origin.line}"
    for at, grad in _leaving(node, found):
        if _anomalies:
            subject = f"Function {node.name()!r} returned nan values in its {at}th output: it"
            watch(grad, [], Alarm(subject, False, True, RuntimeError), site)
        if _traps:
            watch(grad, [*this.notes["grads"], *saved], Alarm(node.name(), False), site)


def _raise_pending() -> None:
    """Anomalies are raised by ``backward`` itself. A trap waits, so that the update still fuses."""
    if _anomalies:
        barrier.flush(observers.CHECK)


def _switch(users: list[None], on: bool) -> None:
    for chain, interceptor in ((interception.ops, _on_op), (interception.nodes, _on_node)):
        (chain.add if on else chain.remove)(interceptor)
    if on:
        users.append(None)
    else:
        users.pop()


def set_trap(on: bool) -> None:
    """Turn the trap on for every thread, or undo one such call."""
    _switch(_traps, on)


def set_anomaly_check(on: bool) -> None:
    """Have any NaN in a backward pass raise, whatever it came from; or undo one such call."""
    _switch(_anomalies, on)
