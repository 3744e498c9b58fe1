"""Find NVIDIA's libraries, in their wheels or in a toolkit."""

from __future__ import annotations

import importlib
from typing import Any

INSTALL = "pip install 'rushlight[cuda]'"


def _missing(name: str) -> RuntimeError:
    return RuntimeError(f"{name} could not be loaded. It comes with the cuda extra ({INSTALL})")


def module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise _missing(name) from error


def load(name: str) -> str:
    """Load a library with those that it needs, which a bare ``CDLL`` misses. Return its path."""
    finder = module("cuda.pathfinder")
    try:
        return finder.load_nvidia_dynamic_lib(name).abs_path
    except finder.DynamicLibNotFoundError as error:
        raise _missing(name) from error


def headers(name: str) -> str:
    if (folder := module("cuda.pathfinder").find_nvidia_header_directory(name)) is None:
        raise _missing(f"{name}'s headers")
    return folder
