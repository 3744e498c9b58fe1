"""Record a check that an op did not make a NaN or an infinity out of better inputs.

A kernel only sets a flag, and may do so needlessly. The batch is then run again call by call, and
``_judge`` decides. A NaN counts as worse than an infinity, and that as worse than any number.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends import reference
from rushlight._core import devices, dtypes, errors, prims, shapes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._runtime import barrier, observers, pending, recording
from rushlight._tensor.formulas import Signature, formula, snapshot
from rushlight._tensor.tensor import Tensor

_SHOWN = 6  # Inputs in a message.

Inputs = Sequence[tuple[str, Any]]  # Tensors and numbers, by name.


class Alarm(NamedTuple):
    """What to raise. This keys plans, so it says nothing of where the op was called."""

    subject: str
    elementwise: bool  # Whether each element of the result depends on its own inputs alone.
    nan_only: bool = False
    error: type[Exception] = FloatingPointError
    may_be_masked: bool = True  # If not, kernels save reading the inputs, and flag any infinity.


class _Operand(NamedTuple):
    name: str
    aligned: bool  # Whether it has an element for each of the result's.
    inexact: bool


def _lines_up(layout: Any, shape: shapes.Shape, elementwise: bool) -> bool:
    if not isinstance(layout, Layout) or not layout.rank or layout.shape == shape:
        return True
    sizes = zip(layout.shape[::-1], shape[::-1])
    return elementwise and layout.rank <= len(shape) and all(n in (1, full) for n, full in sizes)


def _rule(
    source: Layout, result: Layout, *inputs: Any, alarm: Alarm, names: tuple[str, ...]
) -> Signature:
    numbers = {int: dtypes.int64, bool: dtypes.bool_, complex: dtypes.complex128}
    casts = [x.dtype if isinstance(x, Layout) else numbers.get(x, dtypes.float64) for x in inputs]
    aligned = tuple(_lines_up(each, result.shape, alarm.elementwise) for each in inputs)
    inexact = tuple(each.is_floating_point or each.is_complex for each in casts)
    options = {"alarm": alarm, "operands": tuple(map(_Operand, names, aligned, inexact))}
    return Signature((), dtypes.bool_, [source.dtype, result.dtype, *casts], options=options)


@formula(_rule, widens=False)
def _watch(
    source: Array, result: Array, *inputs: Array, alarm: Alarm, operands: tuple[_Operand, ...]
) -> Array:
    """On an alarm, recovery drops the writes that come from the first operand."""
    excuses = [x for x, each in zip(inputs, operands) if each.aligned and each.inexact]
    excuses = excuses if alarm.may_be_masked else []
    return prims.watch(
        result, excuses, alarm.nan_only, lambda: _judge(alarm, result, inputs, operands)
    )


def _severity(x: np.ndarray) -> np.ndarray:
    return np.isnan(x).astype(np.int8) + ~np.isfinite(x)


def _judge(alarm: Alarm, result: Any, inputs: Sequence[Any], operands: Sequence[_Operand]) -> None:
    allowed: Any = int(alarm.nan_only)
    for x, each in zip(inputs, operands):
        found = _severity(x)
        is_own = each.aligned and alarm.elementwise
        allowed = np.maximum(allowed, found if is_own else found.max(initial=0))
    worse = _severity(result) > allowed
    if not worse.any():
        return
    index = tuple(map(int, np.unravel_index(worse.argmax(), result.shape)))
    shown = [
        f"{each.name} {_shown(x, result.shape, index, each.aligned and alarm.elementwise)}"
        for x, each in zip(inputs[:_SHOWN], operands)
    ]
    shown += [f"and {len(inputs) - _SHOWN} more"] if len(inputs) > _SHOWN else []
    source = f", from {'; '.join(shown)}" if shown else ""
    raise alarm.error(
        f"{alarm.subject} made {result[index]!s} at index {index} of its {result.dtype} result "
        f"of sizes {list(result.shape)}{source}"
    )


def _shown(x: Any, shape: shapes.Shape, index: tuple[int, ...], one_element: bool) -> str:
    if one_element or not x.ndim:
        return f"= {np.broadcast_to(x, shape)[index]!s}"
    if x.size <= _SHOWN:
        return f"= [{', '.join(map(str, x.flat))}]"
    kind, known = ("magnitudes", np.abs(x)) if x.dtype.kind == "c" else ("values", x)
    known = known.astype(np.float64)
    there = f" and {x[index]!s} at that index" if x.shape == shape else ""
    return f"of sizes {list(x.shape)}, with {kind} in [{known.min():g}, {known.max():g}]{there}"


def watch(
    result: Tensor, inputs: Inputs, alarm: Alarm, site: str, source: Tensor | None = None
) -> None:
    """Raise now if the data is known and small, and otherwise at the thread's next barrier.

    ``source`` is what the program will go on to use, if that is not ``result`` itself.
    """
    if not _has_data(result):
        return
    present = [
        (name, x)
        for name, x in inputs
        if not isinstance(x, Tensor)
        or (_has_data(x) and (x.device is result.device or (not x.ndim and x.is_cpu)))
    ]
    names, given = zip(*present) if present else ((), ())
    operands: Sequence[Any] = (result if source is None else source, result, *given)
    is_shared = False
    if any(x._storage.sharing for x in operands if isinstance(x, Tensor)):
        operands = [snapshot(x) if isinstance(x, Tensor) else x for x in operands]
        is_shared = any(x._storage.is_shared() for x in operands if isinstance(x, Tensor))
    call, values = _watch.resolve(operands, {"alarm": alarm, "names": names})
    if not is_shared and not recording.is_due(call, values):
        recording.enqueue(call, values).site = site
        pending.local.queue.has_watches = True
        return
    barrier.realize_all(values, observers.CHECK)
    try:
        reference.run(call, values)
    except alarm.error as error:
        barrier.flush(observers.CHECK)  # An earlier alarm comes first.
        error.args = (errors.with_site(error, site),)
        raise error.with_traceback(None) from None


def _has_data(tensor: Tensor) -> bool:
    return tensor._layout.numel > 0 and tensor._layout.device is not devices.META
