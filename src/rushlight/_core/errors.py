"""Helpers for errors that more than one layer raises."""

import os
import sys

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_line() -> str:
    """Return the file and line of the innermost caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


def out_of_memory(op: str, nbytes: int) -> RuntimeError:
    return RuntimeError(f"{op}: not enough memory: can't allocate {nbytes} bytes")
