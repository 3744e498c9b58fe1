"""Record a check that an op did not make a NaN or an infinity out of better inputs.

A kernel only sets a flag, and may do so needlessly. The batch is then run again call by call, and
``_judge`` decides. A NaN counts as worse than an infinity, and that as worse than any number.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends import reference
from rushlight._core import dtypes, errors, prims, shapes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._runtime import barrier, observers, recording
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

_SHOWN = 6  # Inputs in a message.


class Alarm(NamedTuple):
    """What to raise. This keys plans, so it says nothing of where the op was called."""

    subject: str
    elementwise: bool  # Whether each element of the result depends on its own inputs alone.
    nan_only: bool = False
    error: type[Exception] = FloatingPointError


def _lines_up(layout: Any, shape: shapes.Shape, elementwise: bool) -> bool:
    if not isinstance(layout, Layout) or not layout.rank or layout.shape == shape:
        return True
    sizes = zip(layout.shape[::-1], shape[::-1])
    return elementwise and layout.rank <= len(shape) and all(n in (1, full) for n, full in sizes)


def _rule(result: Layout, *inputs: Any, alarm: Alarm) -> Signature:
    casts = [each.dtype if isinstance(each, Layout) else dtypes.float64 for each in inputs]
    aligned = tuple(_lines_up(each, result.shape, alarm.elementwise) for each in inputs)
    options = {"alarm": alarm, "aligned": aligned}
    return Signature((), dtypes.bool_, [result.dtype, *casts], options=options)


@formula(_rule, widens=False)
def _watch(result: Array, *inputs: Array, alarm: Alarm, aligned: tuple[bool, ...]) -> Array:
    excuses = [each for each, lines_up in zip(inputs, aligned) if lines_up]
    return prims.watch(
        result, excuses, alarm.nan_only, lambda: _judge(alarm, result, inputs, aligned)
    )


def _severity(x: np.ndarray) -> np.ndarray:
    return np.isnan(x).astype(np.int8) + ~np.isfinite(x)


def _judge(alarm: Alarm, result: Any, inputs: Sequence[Any], aligned: Sequence[bool]) -> None:
    allowed: Any = int(alarm.nan_only)
    for each, lines_up in zip(inputs, aligned):
        found = _severity(each)
        allowed = np.maximum(
            allowed, found if lines_up and alarm.elementwise else found.max(initial=0)
        )
    worse = _severity(result) > allowed
    if not worse.any():
        return
    index = tuple(map(int, np.unravel_index(worse.argmax(), result.shape)))
    shown = [
        _shown(x, result.shape, index, up and alarm.elementwise) for x, up in zip(inputs, aligned)
    ]
    source = f", from the inputs {', '.join(shown[:_SHOWN])}" if shown else ""
    raise alarm.error(
        f"{alarm.subject} made {result[index]} at index {index} of a result of sizes "
        f"{list(result.shape)}{source}"
    )


def _shown(x: Any, shape: shapes.Shape, index: tuple[int, ...], one_element: bool) -> str:
    if one_element or not x.ndim:
        return str(np.broadcast_to(x, shape)[index])
    known = np.abs(x) if x.dtype.kind == "c" else x.astype(np.float64)
    extent = f" from {known.min():g} to {known.max():g}" if x.size else ""
    there = f", with {x[index]} at that index" if x.shape == shape else ""
    return f"(sizes {list(x.shape)}{extent}{there})"


def watch(result: Tensor, inputs: Sequence[Tensor | float], alarm: Alarm, site: str) -> None:
    """Raise now if the data is known and small, and otherwise at the thread's next barrier."""
    if not result._layout.numel or result.is_meta:
        return
    present = [x for x in inputs if not isinstance(x, Tensor) or (x._layout.numel and x.is_cpu)]
    call, values = _watch.resolve((result, *present), {"alarm": alarm})
    is_shared = any(x._storage.is_shared() for x in (result, *present) if isinstance(x, Tensor))
    if not is_shared and not recording.is_due(call, values):
        recording.enqueue(call, values, site)
        return
    barrier.realize_all(values, observers.CHECK)
    try:
        reference.run(call, values)
    except alarm.error as error:
        barrier.flush(observers.CHECK)  # An earlier alarm comes first.
        error.args = (errors.with_site(error, site),)
        raise error.with_traceback(None) from None
