"""What recording produces: immutable values, each either in memory or a pending call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.devices import META
from rushlight._core.dynamic import hint
from rushlight._core.layout import Layout

# A call on tensors of at most this many elements is cheaper to run than to record.
SMALL = 4096
_MANY = 8


@dataclass(frozen=True, eq=False)
class Formula:
    """A computation written in ``prims``, so that it both runs on arrays and can be traced."""

    name: str
    function: Callable[..., Any]
    lowered: bool = True  # False if it uses something that only NumPy can do.
    takes_shape: bool = False  # Whether the result's shape is passed as ``shape=``.
    widens: bool = True  # False if it only moves elements, so that half types can stay as they are.

    def reads_as(self, cast: dtypes.dtype) -> dtypes.dtype:
        return dtypes.widened(cast) if self.widens else cast


# How a call reads one operand: through a layout, as a Python number of this type, or not at all.
Operand = Layout | type | None


class Call:
    """Everything about one use of a formula but its data. Memoized, so made rarely.

    Each operand is converted to its entry in ``casts`` and then, if that is a half type, to
    float32. The formula's result is broadcast and rounded to ``result``. With a ``target`` the
    call is a write: it has one more input, and gives that value with the target replaced.
    """

    __slots__ = (
        "formula",
        "operands",
        "casts",
        "options",
        "result",
        "layout",
        "target",
        "small",
        "lowered",
        "falls_back",
        "hollow",
        "is_usual",
        "kernel",
        "form",
        "integers",
    )

    def __init__(
        self,
        formula: Formula,
        operands: tuple[Operand, ...],
        casts: tuple[dtypes.dtype | None, ...],
        options: dict[str, Any],
        result: Layout,
        layout: Layout,
        target: Layout | None = None,
    ) -> None:
        self.formula, self.operands, self.casts, self.options = formula, operands, casts, options
        self.result = result  # The new value's own, row-major layout.
        self.layout = layout  # How the resulting tensor sees that value.
        self.target = target
        read = [each for each in operands if isinstance(each, Layout)]
        touched = [*read, target or result]
        # Joining many small tensors is small work too: a plan would need a kernel for each.
        *sizes, written = [hint(each.numel) for each in touched]
        limit = SMALL if len(read) < _MANY else sum(sizes)
        self.small = max(sizes, default=0) <= SMALL and written <= max(SMALL, limit)
        self.lowered = (
            formula.lowered
            and complex not in operands
            and all(each.numel and not each.dtype.is_complex for each in [*touched, result])
            and not any(cast and cast.is_complex for cast in casts)
        )
        # Work on no elements also runs on NumPy, but there is none to speak of.
        self.falls_back = not self.lowered and all(each.numel for each in read)
        self.hollow = result.device is META or not result.numel  # There is nothing to compute.
        self.is_usual = self.lowered and not self.hollow
        # Filled on first use, by the reference back end and by the plan cache.
        self.kernel: Callable[..., np.ndarray] | None = None
        self.form: object = None
        self.integers: tuple[int, ...] = ()

    @property
    def covers(self) -> bool:
        """Whether this is a write that leaves nothing of the old value."""
        target = self.target
        return target is not None and target.dense and target.nbytes == self.result.nbytes


class Value:
    """The contents of a storage at one moment.

    ``data`` is a row-major array once the value is known. Until then ``call`` and ``inputs`` say
    how to compute it. If that failed, ``error`` says why. A GPU's value may be known as
    ``resident`` memory alone, and gets its ``data`` when the host needs that.
    """

    __slots__ = (
        "layout",
        "data",
        "call",
        "inputs",
        "order",
        "error",
        "address",
        "lease",
        "resident",
        "site",
        "origin",
    )
    call: Call
    inputs: Any  # A value, a number or None for each operand.
    order: int  # Position among everything recorded, by any thread.
    origin: int  # The profiler's event that was open when this was recorded, or 0.
    site: str  # The user's line; set only on calls that can fail.

    def __init__(self, layout: Layout, data: np.ndarray | None) -> None:
        self.layout = layout
        self.data = data
        self.error: Exception | None = None
        self.address = 0  # Of ``data``, once a plan has needed it.
        self.lease: Any = None  # Hands pooled memory back when this value dies.
        self.resident: Any = None

    @property
    def is_pending(self) -> bool:
        return self.data is None and self.resident is None and self.error is None
