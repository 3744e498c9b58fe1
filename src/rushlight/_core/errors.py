"""Helpers for errors that more than one layer raises."""

import os
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

T = TypeVar("T")
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_frame() -> FrameType:
    """Return the innermost caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return frame


def user_line() -> str:
    frame = user_frame()
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


def warn(message: str) -> None:
    """Warn at the user's line. How many frames lie between depends on what intercepts ops."""
    frame, level = sys._getframe(0), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def with_site(error: Exception, site: str) -> str:
    return f"{error} (the op was called at {site})"


class OutOfMemoryError(RuntimeError):
    """An accelerator's memory is full. For the CPU's, a plain ``RuntimeError`` is raised."""


def out_of_memory(op: str, nbytes: int) -> RuntimeError:
    return RuntimeError(f"{op}: not enough memory: can't allocate {nbytes} bytes")


def result_or_failure(work: Callable[[], T]) -> T | Exception:
    """Return what ``work`` returns, or the exception that it raises.

    An exception that other tries do not repeat came from a signal handler, such as a timeout's.
    That one is the program's own, and is raised.
    """
    first = _outcome(work)
    if not isinstance(first, Exception) or isinstance(first, MemoryError):
        return first
    second = _outcome(work)
    if type(second) is type(first):
        return first
    if isinstance(second, Exception) and type(_outcome(work)) is type(first):
        raise second
    raise first


def _outcome(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except Exception as error:
        return error.with_traceback(None)  # Its frames would keep tensors alive.
