"""Watch the results of ops, and of the steps of backward passes, for NaNs and infinities.

Only what the user's op returns is watched: inside one, an infinity may be made and then masked.
"""

from __future__ import annotations

import itertools
import linecache
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rushlight._core import errors, formats, interception
from rushlight._core.graph import Value
from rushlight._names import rules
from rushlight._names.use import tensors_in
from rushlight._ops.forms import Op
from rushlight._ops.table import BY_PARTS, OPS, OVERWRITES, UNWATCHED
from rushlight._runtime import barrier
from rushlight._tensor import backward, formulas, tape, writes
from rushlight._tensor.storage import Storage
from rushlight._tensor.tape import GradFn, Grads
from rushlight._tensor.tensor import Tensor, on_value
from rushlight._tensor.watching import Alarm, Inputs, watch

# What these return, a program has asked for.
_MAKERS = (rules.new, rules.like, rules.copied)
_MOVING_FORMULAS = ("cat", "gather", "to_copy", "copy_", "full")


@dataclass(eq=False, slots=True)
class _Origin:
    """The user's op or Function that made some nodes of the tape."""

    op: str
    file: str
    line: int
    elementwise: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass
class _Progress:
    """Where a backward pass has got to."""

    called_at: str
    origin: _Origin | None = None  # Of the latest node.
    # The gradients that reached that op from outside, and what its nodes have saved.
    inputs: list[tuple[str, Tensor]] = field(default_factory=list)
    inner: set[GradFn] = field(default_factory=set)  # Nodes that get gradients from its others.
    running: bool = False


class _State(threading.local):
    inside = False
    form: tuple[str, Any] = ("", None)  # The in-place or ``out=`` form that runs, and its target.


_state = _State()
_traps: list[None] = []  # One entry for each ``set_trap`` that has not been undone.
_anomalies = False
_anomalies_check_nan = True


def _is_inexact(tensor: Tensor) -> bool:
    return tape.differentiable(tensor._layout)


def _here(op: str) -> _Origin:
    frame = errors.user_frame()
    return _Origin(op, frame.f_code.co_filename, frame.f_lineno)


def _site(place: str) -> str:
    """Add the forward line for a step of a backward pass, and for the sums and casts after it."""
    this = backward.current()
    progress = this and this.notes.get("trap")
    if not progress or not progress.origin or not (progress.running or place == progress.called_at):
        return place
    return f"{place}, in the backward pass of {progress.origin.op} at {progress.origin.place}"


def _on_op(op: Op, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if _state.inside:
        return proceed(*args, **kwargs)
    outer = _state.form
    hands_on = op.is_in_place or op.trap == BY_PARTS or kwargs.get("out") is not None
    name, target = outer if outer[0] and outer[0] in (op.name, f"{op.name}_") else (op.name, None)
    origin, first_node = _here(name.replace("true_divide", "div")), next(tape.orders)
    origin.elementwise = op.elementwise and not hands_on
    try:
        if hands_on:
            # The op inside is watched before its result is stored, so an alarm stops the write.
            _state.form = op.name, kwargs.get("out", args[0] if op.is_in_place else None)
            result = proceed(*args, **kwargs)
        else:
            _state.inside = True
            result = _run_watched(op, origin, proceed, args, kwargs)
            if target is not None:
                _watch_narrowing(origin, target, result)
    finally:
        _state.inside, _state.form = False, outer
    if next(tape.orders) > first_node + 1:
        for node in tape.nodes_since(first_node, tensors_in([result]) or tensors_in(args[:1])):
            node.origin = node.origin or origin
    return result


def _inputs(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], origin: _Origin) -> Inputs:
    """Return the operands by name. Integers excuse nothing, but an element's are worth showing."""
    found: list[tuple[str, Any]] = []
    names = itertools.chain(op.parameters, itertools.repeat(op.rest_name))
    for name, value in (*zip(names, args), *kwargs.items()):
        if isinstance(value, (float, complex, np.inexact)):
            found.append((name, value))
        elif isinstance(value, (int, np.integer)):
            found += [(name, value)] if origin.elementwise and abs(int(value)) < 2**63 else []
        elif isinstance(value, Tensor):
            is_shown = name != "out" and (origin.elementwise or _is_inexact(value))
            found += [(name, value)] if is_shown else []
        elif name != "out" and value is not None:
            found += [
                (name, x) for x in tensors_in([value]) if origin.elementwise or _is_inexact(x)
            ]
    return found


def _run_watched(
    op: Op, origin: _Origin, proceed: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    if not _traps or op.name_rule in _MAKERS or op.trap == UNWATCHED:
        return proceed(*args, **kwargs)
    if op.trap == OVERWRITES:  # Keeping the old contents would make each write a copy.
        operands = [*args, *kwargs.values()]
        if len(operands) > 1:
            _watch_narrowing(origin, operands[0], operands[1])
        return proceed(*args, **kwargs)
    tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
    if not tensors:
        return proceed(*args, **kwargs)
    before = {each._storage: each._storage.value for each in tensors}
    versions = [(each._counter or each._storage).version for each in tensors]
    # Most ops write nothing, and views make nothing, so the inputs are gathered afterwards.
    inputs = None
    if any(storage.sharing for storage in before):
        inputs = _inputs(op, args, kwargs, origin)
        inputs = [(name, _as_it_is_now(x, op.name.endswith("_"))) for name, x in inputs]
    result = proceed(*args, **kwargs)
    made = [each for each in tensors_in([result]) if each._storage not in before]
    written = [x for x, old in zip(tensors, versions) if (x._counter or x._storage).version != old]
    for each in made + written:
        old = before.values() if inputs is None else _values(inputs)
        if _is_inexact(each) and not _is_only_moved(each._storage.value, old):
            if inputs is None:
                inputs = _inputs(op, args, kwargs, origin)
                inputs = (
                    [(name, _as_it_was(x, before)) for name, x in inputs] if written else inputs
                )
            watch(each, inputs, Alarm(origin.op, origin.elementwise), _site(origin.place))
    return result


def _as_it_was(operand: Any, values: dict[Storage, Value]) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    return on_value(values[operand._storage], operand._layout)


def _as_it_is_now(operand: Any, will_be_written: bool) -> Any:
    """Return an alias that the op's writes leave alone."""
    if not isinstance(operand, Tensor):
        return operand
    if not operand._storage.is_shared():
        return on_value(operand._storage.value, operand._layout)
    return operand.detach().clone() if will_be_written else formulas.snapshot(operand)


def _values(inputs: Inputs) -> list[Value]:
    return [each._storage.value for _, each in inputs if isinstance(each, Tensor)]


def _is_only_moved(result: Value, inputs: Iterable[Value]) -> bool:
    """Whether a result just rearranges inputs, so that a mask in it need not set off a rerun."""
    if result.is_pending and result.call.formula.name not in _MOVING_FORMULAS:
        return result in inputs  # The usual case, and a shortcut of what follows.
    stack, seen = [result], set(inputs)
    while stack:
        if (value := stack.pop()) in seen:
            continue
        seen.add(value)
        operands = value.inputs if value.is_pending else None
        if operands is None or value.call.formula.name not in _MOVING_FORMULAS:
            return False
        first = value.call.operands[:1]
        if any(getattr(x, "dtype", value.layout.dtype) is not value.layout.dtype for x in first):
            return False
        stack += [x for x in operands if type(x) is Value and tape.differentiable(x.layout)]
    return True


def _watch_narrowing(origin: _Origin, target: Any, source: Any) -> None:
    """What is about to be stored in a tensor of another dtype may overflow it."""
    if not (_traps and isinstance(target, Tensor) and isinstance(source, Tensor)):
        return
    if _is_inexact(target) and source.dtype is not target.dtype and not source.is_complex():
        stored = source.detach().to(target.dtype)
        watch(stored, [("value", source)], Alarm(origin.op, True), _site(origin.place), source)


def _on_function(function: type, proceed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The ops in a custom ``Function`` are watched one by one, but it may use NumPy too."""
    origin, first_node = _here(function.__name__), next(tape.orders)
    result = proceed(*args, **kwargs)
    results, given = tensors_in([result]), tensors_in((*args, *kwargs.values()))
    for node in tape.nodes_since(first_node, results):
        node.origin = origin
    if _traps and not _state.inside:
        inputs = [("input", each) for each in given if _is_inexact(each)]
        for each in filter(_is_inexact, results):
            watch(each, inputs, _user_code_alarm(origin.op, each), _site(origin.place))
    return result


def _user_code_alarm(subject: str, result: Tensor) -> Alarm:
    """An infinity that ops made without an alarm was asked for."""
    return Alarm(subject, False, nan_only=not result._storage.sharing)


def _on_node(node: GradFn, proceed: Callable[[Grads], Grads], grads: Grads) -> Grads:
    this = backward.current()
    assert this is not None
    progress = this.notes.get("trap") or this.notes.setdefault("trap", _Progress(_here("").place))
    if progress.origin is not node.origin or node.origin is None:
        progress.origin, progress.inputs, progress.inner = node.origin, [], set()
    if not node.edges:
        return proceed(list(map(_droppable, grads)))  # Adding to ``grad`` is watched as an op.
    was_inside = _state.inside
    try:
        _state.inside, progress.running = not node.runs_user_code, True
        saved = [(name, each) for name, each in node.saved_now() if _is_inexact(each)]
        found = proceed(grads)
        _state.inside = True
        # A composite op is judged by the gradients that reached its first nodes, not by its own.
        if node not in progress.inner:
            progress.inputs += [("grad", each) for each in grads if each is not None]
        progress.inputs += saved
        for at, grad in _leaving(this, node, found):
            _watch_gradient(node, at, grad, progress)
        progress.inner.update(edge[0] for edge in node.edges if edge)
        if _anomalies:  # They are raised by the step itself, before any ``grad`` changes.
            barrier.settle_checks()
        return found
    except Exception:
        if _anomalies:
            warnings.warn(_where_from(node), stacklevel=1)
        raise
    finally:
        _state.inside, progress.running = was_inside, False


def _droppable(grad: Tensor | None) -> Tensor | None:
    """Pass a leaf's gradient through a write, which an alarm drops, leaving zeros."""
    if not _traps or grad is None or not grad._storage.value.is_pending or tape.mode.enabled:
        return grad
    # No op is called, so that profiles and counters show the program's work alone.
    strides = formats.strides_for(formats.preserve_format, grad._layout)
    copy = OPS["zeros"].body(grad.shape, dtype=grad.dtype, device=grad.device)
    copy._layout = copy._layout.restride(grad._layout.shape, strides)
    writes.store(copy, grad)
    return copy


def _leaving(this: backward.Pass, node: GradFn, found: Grads) -> Iterator[tuple[int, Tensor]]:
    """Yield the gradients that leave the node's op, and that the pass needs."""
    for at, (edge, grad) in enumerate(zip(node.edges, found)):
        is_used = edge and grad is not None and (this.useful is None or this.visits(edge[0]))
        if edge and is_used and (not node.origin or edge[0].origin is not node.origin):
            yield at, grad  # type: ignore[misc]


def _watch_gradient(node: GradFn, at: int, grad: Tensor, progress: _Progress) -> None:
    origin, inputs, site = node.origin, progress.inputs, _site(progress.called_at)
    if _anomalies and _anomalies_check_nan:
        subject = f"Function {node.name()!r} returned nan values in its {at}th output. It"
        watch(grad, [], Alarm(subject, False, True, RuntimeError), site)
    if not _traps:
        return
    if node.runs_user_code:
        watch(grad, inputs, _user_code_alarm(node.name(), grad), site)
    elif not _is_only_moved(grad._storage.value, _values(inputs)):
        subject = f"{origin.op}'s backward" if origin and node in progress.inner else node.name()
        alarm = Alarm(subject, bool(origin and origin.elementwise), may_be_masked=False)
        watch(grad, inputs, alarm, site)


def _where_from(node: GradFn) -> str:
    start, origin = f"Error detected in {node.name()}.", node.origin
    if origin is None:
        return f"{start} No forward pass information: run that with anomaly detection on too."
    text = linecache.getline(origin.file, origin.line).strip()
    return f"{start} It is the backward step of {origin.op}, called at {origin.place}:\n    {text}"


def _attach(on: bool) -> None:
    for chain, interceptor in (
        (interception.ops, _on_op),
        (interception.functions, _on_function),
        (interception.nodes, _on_node),
    ):
        (chain.add if on else chain.remove)(interceptor)


def set_trap(on: bool) -> None:
    """Turn the trap on for every thread, or undo one such call."""
    _attach(on)
    if on:
        _traps.append(None)
    else:
        _traps.pop()


def set_anomaly_check(on: bool, check_nan: bool = True) -> None:
    """Have errors in backward steps name the forward line, and any NaN there be an error."""
    global _anomalies, _anomalies_check_nan
    if on != _anomalies:
        _attach(on)
    _anomalies, _anomalies_check_nan = on, check_nan
