"""The running state of one reduction inside a kernel."""

from __future__ import annotations

from rushlight._backends.cpu import elements
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import Function, Type, Value, Variable
from rushlight._backends.reductions import COMBINERS, identity
from rushlight._compiler.kernels import accumulator
from rushlight._core import dtypes
from rushlight._core.dtypes import float64


class Reduction:
    """Floats are summed in double precision; doubles also keep what each addition rounds away."""

    def __init__(
        self,
        f: Function,
        kind: str,
        dtype: dtypes.dtype,
        origin: dtypes.dtype | None,
        lanes: int,
        target: Target,
    ) -> None:
        """``origin`` is the dtype that the values had before any cast. None keeps a sum plain."""
        self.f, self.op, self.dtype, self.target = f, COMBINERS[kind], dtype, target
        self.wide = accumulator(kind, dtype)
        vector = Type(elements.register_type(self.wide), lanes)
        self.identity = f.constant(vector, identity(kind, self.wide))
        self.so_far = Variable(self.identity)
        compensated = kind == "total" and dtype is origin is float64
        self.lost = Variable(self.identity) if compensated else None

    def take(self, value: Value, mask: Value | None) -> None:
        value = elements.cast(value, self.dtype, self.wide, self.target)
        if mask is not None:
            value = self.f.select(mask, value, self.identity)
        before = self.so_far.get()
        after = elements.apply(self.op, self.wide, value, before)
        self.so_far.set(after)
        if self.lost is not None:
            added = after - before
            self.lost.set(self.lost.get() + ((before - (after - added)) + (value - added)))

    def result(self, across_lanes: bool) -> Value:
        value = self.so_far.get()
        if self.lost is not None:
            lost = self.lost.get()  # NaN once the sum is infinite.
            value = self.f.select(lost.equals(lost), value + lost, value)
        if across_lanes:
            value = value.folded(lambda low, high: elements.apply(self.op, self.wide, low, high))
        return elements.cast(value, self.wide, self.dtype, self.target)
