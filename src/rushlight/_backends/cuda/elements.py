"""Elementwise primitives, conversions and constants as CUDA C expressions."""

from __future__ import annotations

import math

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dtypes import bfloat16, bool_, float16, float32, float64, int64, uint8

_NAMED_TYPES = {bool_: "bool", uint8: "u8", float32: "float", float64: "double"}
_HALVES = (float16, bfloat16)
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_MATH_NAMES = {"absolute": "fabs", "power": "pow"}


def register_type(dtype: dtypes.dtype) -> str:
    return "u16" if dtype in _HALVES else _NAMED_TYPES.get(dtype, f"i{8 * dtype.itemsize}")


def memory_type(dtype: dtypes.dtype) -> str:
    """A view as another dtype can leave any byte in a bool."""
    return "u8" if dtype is bool_ else register_type(dtype)


def constant(number: float, dtype: dtypes.dtype) -> str:
    if dtype in _HALVES:
        return cast(constant(number, float32), float32, dtype)
    kind = register_type(dtype)
    if not dtype.is_floating_point:
        return f"({kind}){int(number) % 2**64}ull" if number < 0 else f"({kind}){int(number)}ll"
    if math.isfinite(number):
        return f"({kind}){float(number)!r}"
    return f"({kind})bits_as<float>({np.float32(number).view(np.uint32):#x}u)"


def apply(op: str, dtype: dtypes.dtype, *operands: str) -> str:
    """Compute a primitive on operands of ``dtype``, which must be names or calls."""
    kind = register_type(dtype)
    if op == "where":
        return "{} ? {} : {}".format(*operands)
    if op in _COMPARISONS:
        return f" {_COMPARISONS[op]} ".join(operands)
    if op in ("maximum", "minimum"):
        return f"{op}<{kind}>({', '.join(operands)})"
    if not dtype.is_floating_point:
        return _on_integers(op, dtype, *operands)
    if op == "neg":
        return f"-{operands[0]}"
    if op in _ARITHMETIC:
        return f" {_ARITHMETIC[op]} ".join(operands)
    return f"{_MATH_NAMES.get(op, op)}{'f' if dtype is float32 else ''}({', '.join(operands)})"


def _on_integers(op: str, dtype: dtypes.dtype, *operands: str) -> str:
    kind = register_type(dtype)
    # Signed overflow is undefined in C, and must wrap here.
    unsigned = [f"({'u64' if dtype is int64 else 'u32'}){each}" for each in operands]
    if op in _ARITHMETIC:
        return f"({kind})({f' {_ARITHMETIC[op]} '.join(unsigned)})"
    if op == "neg":
        return f"({kind})(0 - {unsigned[0]})"
    if op == "not":
        return f"!{operands[0]}" if dtype is bool_ else f"({kind})~{operands[0]}"
    return f"{'integer_fmod' if op == 'fmod' else op}({', '.join(operands)})"


def cast(x: str, source: dtypes.dtype, wanted: dtypes.dtype) -> str:
    if source is wanted:
        return x
    if source in _HALVES:
        return cast(f"from_{source._name}({x})", float32, wanted)
    if wanted in _HALVES:
        return f"to_{wanted._name}({cast(x, source, float32)})"
    if source.is_floating_point and wanted._kind == dtypes.INTEGER and wanted.itemsize < 4:
        x = f"(i32)({x})"  # So that numbers outside the narrow type's range wrap.
    return f"({register_type(wanted)})({x})"
