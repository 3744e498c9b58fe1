"""Apply formulas to tensors: infer the result's layout once, then record or run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._backends import reference
from rushlight._core import devices, dtypes, errors
from rushlight._core.dynamic import Dynamic
from rushlight._core.graph import Call, Formula, Operand, Value
from rushlight._core.layout import Layout, packed
from rushlight._core.memo import Memo
from rushlight._core.shapes import Shape
from rushlight._runtime import barrier, observers, recording
from rushlight._runtime.pending import local
from rushlight._tensor.tensor import Number, Tensor, on_value

_SNAPSHOT_BYTES = 2**20  # Shared memory up to this size is copied rather than read at once.
_PROBE_BYTES = 2**30
_PLAIN = (float, bool, complex, type(None), Dynamic)
_READ_AS: dict[Any, Any] = {type(None): None, Dynamic: int}


@dataclass
class Signature:
    """What a rule infers from the operands' layouts and the options."""

    shape: Shape  # Of the formula's result.
    dtype: dtypes.dtype
    casts: Sequence[dtypes.dtype | None]  # The dtype in which each operand is read.
    operands: Sequence[Operand] | None = None  # Layouts to read through instead of the tensors'.
    options: dict[str, Any] | None = None  # For the formula. No sizes: they key compiled code.
    seen_as: tuple[Shape, Shape] | None = None  # The resulting tensor's sizes and strides.
    device: devices.device | None = None  # For factories, which have no operand to follow.


Rule = Callable[..., Signature]


class Recorder:
    """A formula and its rule, callable on tensors. It knows nothing of autograd.

    Positional arguments are operands: tensors, numbers or None. Keyword arguments are hashable
    options. The rule gets a layout for each tensor and the type of each number, and raises if
    the call is invalid. It runs once for each distinct combination.
    """

    __slots__ = ("formula", "rule", "calls")

    def __init__(self, formula: Formula, rule: Rule) -> None:
        self.formula, self.rule, self.calls = formula, rule, Memo()

    def __call__(self, *operands: Any, **options: Any) -> Tensor:
        key: list[Any] = []
        inputs = []
        known, exposed = True, False
        for operand in operands:
            if isinstance(operand, Tensor):
                storage = operand._storage
                key.append(operand._layout)
                inputs.append(value := storage.value)
                if value.data is None:
                    known = False
                elif storage.sharing:
                    exposed = True
            else:
                if type(operand) not in _PLAIN:
                    operand = number(operand, self.formula.name)
                key.append(type(operand))
                inputs.append(operand)
        if options:
            key += options.items()
        call = self.calls.get(tuple(key)) or self._infer(key, len(operands))
        # The two usual outcomes of ``recording.evaluate``, found with less work.
        is_usual = call.is_usual and local.queue.mode == "auto"
        if is_usual and known and call.small:
            value = Value(call.result, reference.run(call, inputs))
        elif exposed and any(isinstance(x, Tensor) and x._storage.is_shared() for x in operands):
            return self._on_shared(call, operands, options)
        else:
            value = (
                recording.enqueue(call, inputs) if is_usual else recording.evaluate(call, inputs)
            )
        return on_value(value, call.layout)

    def repeat(self, tensor: Tensor, other: Tensor | float, reflected: bool) -> Tensor | None:
        """A faster ``__call__`` for operators. Gives None but for a usual call, seen before."""
        storage = tensor._storage
        value, exposed = storage.value, storage.sharing
        known = value.data is not None
        kind: Any = float
        given: Any = other
        if isinstance(other, Tensor):
            kind, storage = other._layout, other._storage
            given = storage.value
            known, exposed = known and given.data is not None, exposed or storage.sharing
        if reflected:
            call, inputs = self.calls.get((kind, tensor._layout)), [given, value]
        else:
            call, inputs = self.calls.get((tensor._layout, kind)), [value, given]
        if call is None or not call.is_usual or local.queue.mode != "auto":
            return None
        if known and call.small:
            return on_value(Value(call.result, reference.run(call, inputs)), call.layout)
        return None if exposed else on_value(recording.enqueue(call, inputs), call.layout)

    def check(self, tensor: Tensor, *numbers: Number | None, **options: Any) -> Tensor:
        """Apply a formula that returns ``tensor`` or fails: now if the data is known."""
        call, inputs = self.resolve((tensor, *numbers), options)
        if call.hollow:
            return tensor
        is_open = inputs[0].data is None or local.queue.exporter is not None
        if is_open and not recording.runs_now(call, inputs):
            return on_value(recording.enqueue(call, inputs, errors.user_line()), call.layout)
        reference.run(call, inputs)
        return tensor

    def _on_shared(self, call: Call, operands: Sequence[Any], options: dict[str, Any]) -> Tensor:
        # A copy is also worth making if it is smaller than the result, which could then fuse.
        limit = max(_SNAPSHOT_BYTES, call.result.nbytes // 2)
        operands = [snapshot(x, limit) if isinstance(x, Tensor) else x for x in operands]
        call, inputs = self.resolve(operands, options)
        value = recording.evaluate(call, inputs)
        if not call.hollow and any(isinstance(x, Tensor) and x._storage.sharing for x in operands):
            barrier.realize(value, observers.SHARED)
        return on_value(value, call.layout)

    def resolve(self, operands: Sequence[Any], options: dict[str, Any]) -> tuple[Call, list[Any]]:
        """The same steps as in ``__call__``, which has them inline because every op pays."""
        name = self.formula.name
        inputs = [
            each._storage.value if isinstance(each, Tensor) else number(each, name)
            for each in operands
        ]
        key = [x._layout if isinstance(x, Tensor) else type(y) for x, y in zip(operands, inputs)]
        full_key = [*key, *options.items()]
        return self.calls.get(tuple(full_key)) or self._infer(full_key, len(key)), inputs

    def _infer(self, key: list[Any], count: int) -> Call:
        operands = [_READ_AS.get(each, each) for each in key[:count]]
        options = dict(key[count:])
        found = self.rule(*operands, **options)
        result = packed(found.device or self._device(operands), found.dtype, found.shape)
        _check_fits_in_memory(self.formula.name, result)
        call = Call(
            self.formula,
            tuple(operands if found.operands is None else found.operands),
            tuple(found.casts),
            options if found.options is None else found.options,
            result,
            result.restride(*found.seen_as) if found.seen_as else result,
        )
        return self.calls.keep(tuple(key), call)

    def _device(self, operands: Sequence[Operand]) -> devices.device:
        """A 0-d CPU tensor may join tensors on any device, as a number may."""
        found = {
            each.device
            for each in operands
            if isinstance(each, Layout) and (each.rank or each.device is not devices.CPU)
        }
        if len(found) > 1:
            names = " and ".join(sorted(map(str, found)))
            raise RuntimeError(f"{self.formula.name}: tensors must be on one device, got {names}")
        return found.pop() if found else devices.CPU


def formula(
    rule: Rule, *, lowered: bool = True, takes_shape: bool = False, widens: bool = True
) -> Callable[[Callable[..., Any]], Recorder]:
    """Declare a formula. Pass ``lowered=False`` if it calls NumPy rather than ``prims``."""

    def declare(function: Callable[..., Any]) -> Recorder:
        name = function.__name__.strip("_")
        return Recorder(Formula(name, function, lowered, takes_shape, widens), rule)

    return declare


def number(value: Any, op: str) -> Any:
    """Return ``value`` as a plain Python number that a kernel can take. None passes."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        value = value.item()
    if type(value) in _PLAIN:
        return value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise OverflowError(f"{op}: {value} does not fit in 64 bits")
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"{op}: expected a tensor or a number, not {type(value).__name__}")


def snapshot(tensor: Tensor, limit: int = _SNAPSHOT_BYTES) -> Tensor:
    """Return a private copy of what a small shared tensor spans, and any other tensor as it is."""
    layout = tensor._layout
    small = layout.span * layout.dtype.itemsize <= limit
    if not (small and tensor._storage.sharing and tensor._storage.is_shared()):
        return tensor
    span = tensor._storage.read(layout.restride((layout.span,), (1,))).copy()
    recording.note_fresh(span.nbytes)
    value = Value(packed(layout.device, layout.dtype, (layout.span,)), span)
    return on_value(value, layout.restride(layout.shape, layout.strides, -layout.offset))


def _check_fits_in_memory(op: str, layout: Layout) -> None:
    """Fail at the call, as an eager allocation would. Untouched pages cost nothing."""
    if (
        type(layout.nbytes) is int
        and layout.nbytes >= _PROBE_BYTES
        and layout.device is devices.CPU
    ):
        try:
            np.empty(layout.nbytes, np.uint8)
        except MemoryError:
            raise errors.out_of_memory(op, layout.nbytes) from None
