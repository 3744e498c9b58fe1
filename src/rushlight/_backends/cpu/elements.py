"""Elementwise primitives and conversions as IR. None can trap, whatever its operands.

In registers a bool is one bit, and a half type is its 16 bits as an integer.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from rushlight._backends.cpu import vector_math
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import Value, Variable
from rushlight._core import dtypes
from rushlight._core.dtypes import bfloat16, bool_, float16, float32, float64

_OPERATORS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "eq": Value.equals,
    "ne": Value.differs,
}
_FLOAT_INTRINSICS = {"absolute": "fabs"} | {
    name: name for name in ("floor", "ceil", "trunc", "rint", "sqrt", "copysign")
}


def register_type(dtype: dtypes.dtype) -> str:
    return {bool_: "i1", float32: "float", float64: "double"}.get(dtype, f"i{8 * dtype.itemsize}")


def memory_type(dtype: dtypes.dtype) -> str:
    return "i8" if dtype is bool_ else register_type(dtype)


def from_memory(value: Value, dtype: dtypes.dtype) -> Value:
    return value.differs(0) if dtype is bool_ else value


def to_memory(value: Value, dtype: dtypes.dtype) -> Value:
    return value.convert("zext", "i8") if dtype is bool_ else value


def apply(op: str, dtype: dtypes.dtype, *operands: Value) -> Value:
    """Compute a primitive on operands of ``dtype``."""
    f = operands[0].function
    if op == "where":
        return f.select(*operands)
    if op == "add" and dtype is bool_:
        op = "or"
    if op in _OPERATORS:
        return _OPERATORS[op](*operands)
    if op in ("lt", "le", "gt", "ge"):
        kind = "o" if dtype.is_floating_point else "s" if dtype.is_signed else "u"
        return f.compare(kind + op, *operands)
    if dtype.is_floating_point:
        return _on_floats(op, dtype, *operands)
    return _on_integers(op, dtype, *f.unify(*operands))


def _on_floats(op: str, dtype: dtypes.dtype, *operands: Value) -> Value:
    f, x = operands[0].function, operands[0]
    if op in ("maximum", "minimum"):
        y = operands[1]
        chosen = f.select(x > y if op == "maximum" else x < y, x, y)
        return f.select(x.differs(x), x, chosen)
    if op in _FLOAT_INTRINSICS:
        return f.intrinsic(_FLOAT_INTRINSICS[op], *operands)
    if dtype is float32 and op in vector_math.FLOAT32:
        return vector_math.FLOAT32[op](x)
    if dtype is float32 and op == "hypot":  # Windows's C library has no hypotf.
        wide = (each.convert("fpext", "double") for each in operands)
        return vector_math.from_c_library(op, *wide).convert("fptrunc", "float")
    return vector_math.from_c_library({"power": "pow"}.get(op, op), *operands)


def _on_integers(op: str, dtype: dtypes.dtype, x: Value, y: Any = None) -> Value:
    f, sign = x.function, "s" if dtype.is_signed else "u"
    if op in ("maximum", "minimum"):
        return f.intrinsic(sign + op[:3], x, y)
    if op == "absolute":
        return f.select(x < 0, -x, x) if dtype.is_signed else x
    if op == "wrap_index":
        return f.intrinsic("umin", f.select(x < 0, x + y, x), y - 1)
    if op in ("shift_left", "shift_right"):
        count = f.intrinsic("umin", y, x.type.bits - 1)
        if op == "shift_right" and dtype.is_signed:
            return x >> count
        return f.select(
            count.equals(y), f.binary("shl" if op == "shift_left" else "lshr", x, count), 0
        )
    if op == "gcd":
        return _gcd(*(_on_integers("absolute", dtype, each) for each in (x, y)))
    if op in ("quotient", "fmod"):
        # Division traps on zero, and on the most negative number over -1.
        negates = y.equals(-1) if dtype.is_signed else f.constant(y.type.of("i1"), 0)
        safe = f.select(y.equals(0) | negates, 1, y)
        if op == "fmod":
            return f.binary(sign + "rem", x, safe)
        return f.select(y.equals(0), 0, f.select(negates, -x, f.binary(sign + "div", x, safe)))
    raise NotImplementedError(f"the primitive {op} is not defined for {dtype}")


def _gcd(x: Value, y: Value) -> Value:
    """Euclid's algorithm on unsigned numbers, until every lane is done."""
    f, larger, smaller = x.function, Variable(x), Variable(y)
    with f.repeat() as go_on_if:
        a, b = larger.get(), smaller.get()
        busy = b.differs(0)
        go_on_if(busy.anywhere())
        larger.set(f.select(busy, b, a))
        smaller.set(a % f.select(busy, b, 1))
    return larger.get()


@contextlib.contextmanager
def when_less_finite(values: list[Value], nan_only: bool, mask: Value | None) -> Iterator[None]:
    """Branch if the first value is NaN and no other is, or is infinite and the rest are finite."""
    (x, *others), f = values, values[0].function
    is_nan = x.differs(x)
    suspect = is_nan if nan_only else (x - x).differs(0)
    suspect = suspect if mask is None else suspect & mask
    with f.when(suspect.anywhere()):
        for each in others:
            suspect = suspect & f.select(is_nan, each.equals(each), (each - each).equals(0))
        with f.when(suspect.anywhere()):
            yield


def cast(x: Value, source: dtypes.dtype, wanted: dtypes.dtype, target: Target) -> Value:
    if source is wanted:
        return x
    if source in (float16, bfloat16):
        return cast(_widen(x, source, target), float32, wanted, target)
    if wanted in (float16, bfloat16):
        return _narrow(cast(x, source, float32, target), wanted, target)
    if wanted is bool_:
        return x.differs(0)
    element, grows = register_type(wanted), wanted.itemsize > source.itemsize or source is bool_
    if wanted.is_floating_point:
        if source.is_floating_point:
            return x.convert("fpext" if grows else "fptrunc", element)
        return x.convert("sitofp" if source.is_signed else "uitofp", element)
    if source.is_floating_point:
        # Out of range there is no right answer, but it must be some number, or checks mean nothing.
        whole = x.convert("fptosi", "i64" if wanted is dtypes.int64 else "i32")
        return x.function.emit(whole.type, f"freeze {whole}").convert("trunc", element)
    return x.convert(("sext" if source.is_signed else "zext") if grows else "trunc", element)


def _widen(x: Value, dtype: dtypes.dtype, target: Target) -> Value:
    if dtype is float16 and target.converts_half:
        return x.bits_as("half").convert("fpext", "float")
    f, bits = x.function, x.convert("zext", "i32")
    if dtype is bfloat16:
        return (bits << 16).bits_as("float")
    moved = (bits & 0x7FFF) << 13
    finite = (moved.bits_as("float") * 2.0**112).bits_as("i32")
    size = f.select(moved >= 0x7C00 << 13, moved | 0x7F800000, finite)
    return (size | ((bits & 0x8000) << 16)).bits_as("float")


def _narrow(x: Value, dtype: dtypes.dtype, target: Target) -> Value:
    """Round to nearest, with ties to even."""
    if dtype is float16 and target.converts_half:
        return x.convert("fptrunc", "half").bits_as("i16")
    f, bits = x.function, x.bits_as("i32")
    if dtype is bfloat16:
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return f.select(x.differs(x), 0x7FC0, rounded).convert("trunc", "i16")
    size = bits & 0x7FFFFFFF
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    denormal = (size.bits_as("float") + 0.5).bits_as("i32") - 0x3F000000
    result = f.select(size < 113 << 23, denormal, f.intrinsic("umin", normal, 0x7C00))
    return (f.select(x.differs(x), 0x7E00, result) | ((bits >> 16) & 0x8000)).convert(
        "trunc", "i16"
    )
