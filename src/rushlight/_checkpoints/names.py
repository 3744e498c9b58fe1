"""The names in a checkpoint, which are PyTorch's, and which of them a safe load may use."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight._core import dtypes

# The format before PyTorch 1.6 starts with these two numbers, each pickled.
LEGACY_MAGIC, LEGACY_VERSION = 0x1950A86A20F9469CFC6C, 1001

SAFETENSORS_DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}
# Where PyTorch defines some things that are elsewhere here.
_MOVED = {
    "torch._C": "rushlight",
    "torch._C._nn": "rushlight.nn.functional",
    "torch._tensor": "rushlight",
}


def module_in_file(obj: Any, name: str) -> str | None:
    """Return PyTorch's module for one of our public objects, and None for anything else."""
    module = getattr(obj, "__module__", None) or ""
    if module.partition(".")[0] != "rushlight" or "._" in module:
        return None
    if getattr(importlib.import_module(module), name, None) is not obj:
        return None
    return "torch" + module.removeprefix("rushlight")


def our_module(module: str) -> str:
    """Return the module to import for one that a file names. It is never PyTorch's."""
    if module.partition(".")[0] != "torch":
        return module
    return _MOVED.get(module, "rushlight" + module.removeprefix("torch"))


_safe: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let ``load`` use these classes and functions. Each may be an ``(object, "module.name")``."""
    _safe.extend(each for each in safe_globals if each not in _safe)


def get_safe_globals() -> list[Any]:
    """Return what ``add_safe_globals`` has allowed."""
    return list(_safe)


def clear_safe_globals() -> None:
    """Forget what ``add_safe_globals`` has allowed."""
    _safe.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """Like ``add_safe_globals``, for the length of a ``with`` block."""
    added = [each for each in safe_globals if each not in _safe]
    add_safe_globals(added)
    try:
        yield
    finally:
        _safe[:] = [each for each in _safe if each not in added]


def allowed_by_user() -> dict[str, Any]:
    """Return the safe globals by the names that files give them."""
    return {name: obj for obj, name in map(_with_name, _safe)}


def _with_name(entry: Any) -> tuple[Any, str]:
    if isinstance(entry, tuple):
        return entry
    name = entry.__qualname__
    return entry, f"{module_in_file(entry, name) or entry.__module__}.{name}"
