"""PyTorch's requests for compilation. Every program is compiled anyway, so they change nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "reset",
    "set_stance",
]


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


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: Any) -> Any:
    """Return ``fn``. This mark matters only to a tracer."""
    return fn


assume_constant_result = allow_in_graph


def reset() -> None:
    """Forget traces of Python code, of which there are none."""


def cudagraph_mark_step_begin() -> None:
    """Do nothing: barriers capture and replay CUDA graphs by themselves."""


def list_backends(exclude_tags: Any = ()) -> list[str]:
    """Return the back ends that ``compile`` can choose between, which are none."""
    return []


@contextlib.contextmanager
def set_stance(stance: str = "default", **options: Any) -> Iterator[None]:
    """Change nothing, whether used as a call, a context or a decorator."""
    yield
