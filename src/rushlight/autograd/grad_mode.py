"""Switches for recording on the tape. Each thread has its own setting."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from rushlight._tensor.tape import mode as _mode

__all__ = [
    "enable_grad",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
    "set_multithreading_enabled",
]
_F = TypeVar("_F", bound=Callable[..., Any])
_threading = threading.local()


def is_grad_enabled() -> bool:
    """Return whether ops are being recorded for autograd."""
    return _mode.enabled


def is_inference_mode_enabled() -> bool:
    """Return whether the calling thread is inside ``inference_mode``."""
    return _mode.inference


class _Switch:
    """A context manager, and a decorator with or without parentheses."""

    _enabled: bool
    _inference: bool | None = None  # None leaves that setting alone.

    @overload
    def __new__(cls, function: _F, /) -> _F: ...  # type: ignore[misc]

    @overload
    def __new__(cls, mode: bool = ...) -> Self: ...

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)

    def __enter__(self) -> None:
        self._before = _mode.enabled, _mode.inference
        if self._inference is not None:
            _mode.inference = self._inference
        _mode.enabled = self._enabled and not _mode.inference

    def __exit__(self, *exception: object) -> None:
        _mode.enabled, _mode.inference = self._before

    def __call__(self, function: _F) -> _F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with copy.copy(self):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from self._steps(function(*args, **kwargs)))

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(_F, functools.wraps(function)(wrapper))

    def _steps(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Apply the switch while the generator runs, and not while its consumer does."""
        resume: Callable[[Any], Any] = generator.send
        value = None
        while True:
            try:
                with copy.copy(self):
                    produced = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = generator.send, (yield produced)
            except BaseException as error:
                resume, value = generator.throw, error


class no_grad(_Switch):
    """Record nothing for autograd."""

    _enabled = False


class enable_grad(_Switch):
    """Record for autograd, even inside ``no_grad``."""

    _enabled = True


class inference_mode(_Switch):
    """Like ``no_grad``, but ``enable_grad`` has no effect inside it."""

    def __init__(self, mode: bool = True) -> None:
        self._enabled, self._inference = not mode, mode


class set_grad_enabled(_Switch):
    """Set the mode at once; as a context manager, restore it on leaving."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        super().__enter__()
        self._applied = True

    def __enter__(self) -> None:
        if not self._applied:
            super().__enter__()
        self._applied = False

    def __call__(self, function: _F) -> _F:
        if self._applied:
            self.__exit__()
            self._applied = False
        return super().__call__(function)


def is_multithreading_enabled() -> bool:
    """Return what ``set_multithreading_enabled`` has set in the calling thread."""
    return getattr(_threading, "enabled", True)


class set_multithreading_enabled(contextlib.ContextDecorator):
    """Say whether backward passes may use other threads. They always run in the caller's."""

    def __init__(self, mode: bool) -> None:
        self._mode, self._before = bool(mode), is_multithreading_enabled()
        _threading.enabled = self._mode

    def __enter__(self) -> None:
        _threading.enabled = self._mode

    def __exit__(self, *exception: object) -> None:
        _threading.enabled = self._before

    def __call__(self, function: _F) -> _F:
        self.__exit__()  # As a decorator, it applies only while the function runs.
        return super().__call__(function)

    def _recreate_cm(self) -> set_multithreading_enabled:
        return type(self)(self._mode)
