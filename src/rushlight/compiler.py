"""PyTorch's requests for compilation. Every program is compiled anyway, so they change nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["compile", "disable", "is_compiling"]


def compile(model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Return ``model``, which is a module or a function. With only options, return a decorator."""
    if model is None:
        return compile
    if not callable(model):
        raise TypeError(f"compile: expected a module or a function, not {type(model).__name__}")
    return model


def disable(fn: Callable[..., Any] | None = None, recursive: bool = True, **options: Any) -> Any:
    """Return ``fn``. Python code is never traced, so there is nothing to keep it from."""
    return compile(fn)


def is_compiling() -> bool:
    """Return whether Python code is being traced, which it never is."""
    return False
