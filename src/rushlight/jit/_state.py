"""A snapshot of the Python state that a callable can reach, which can tell if any of it changed.

It follows attributes, containers and closures, and the globals that a user's code names. It holds
each tensor's value, so a write must make a new one, and shows as a changed reference too.
"""

from __future__ import annotations

import dis
import gc
import itertools
import operator
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rushlight._core.memo import memoized
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

_MAX_REFERENCES = 50_000  # Comparing more would cost about as much as recording does.
_BYTES_PER_REFERENCE = 256
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "rushlight"}
_CONSTANT = (str, bytes, int, float, complex, type(None), BuiltinFunctionType, CodeType)


class Wrapper:
    """Of such an object, only what it wraps is state."""

    __wrapped__: Any


class Snapshot:
    def __init__(self, root: object) -> None:
        self.tensors: list[Tensor] = []
        self.modules: list[Module] = []
        self._holders: list[Any] = []
        self._arrays: list[np.ndarray] = []
        self._spaces: list[dict[str, Any]] = []  # With the next, the globals that code names.
        self._names: list[str] = []
        self.is_complete = self._walk(root)
        self._references = self._references_now()
        self._contents = [each.tobytes() for each in self._arrays]
        self._values = [(id(x), x._storage, x._storage.value, x._layout) for x in self.tensors]

    def is_current(self) -> bool:
        now = self._references_now()
        return (
            len(now) == len(self._references)
            and all(map(operator.is_, now, self._references))
            and self._contents == [each.tobytes() for each in self._arrays]
        )

    def has_tensors_of(self, other: Snapshot) -> bool:
        return self._values == other._values

    def _references_now(self) -> list[Any]:
        """Every call pays for this, so its loops are all the interpreter's own."""
        found = gc.get_referents(*self._holders)
        found += map(dict.get, self._spaces, self._names)
        return found

    def _walk(self, root: object) -> bool:
        stack, seen, size = [root], {}, 0
        while stack:
            each = stack.pop()
            if isinstance(each, _CONSTANT) or id(each) in seen:
                continue
            seen[id(each)] = each
            if isinstance(each, np.ndarray):
                size += each.nbytes // _BYTES_PER_REFERENCE
            reached = self._visit(each)
            size += len(reached)
            if size > _MAX_REFERENCES:
                self._holders, self._arrays = [], []
                return False
            stack += reached
        return True

    def _visit(self, each: Any) -> list[Any]:
        """Start to watch one object, and return those that it leads to."""
        if isinstance(each, Tensor):
            self.tensors.append(each)
            self._holders += [each, each._storage]
            return [each._grad]
        if isinstance(each, np.ndarray):
            self._arrays.append(each)
            return []
        if isinstance(each, Wrapper):
            return [each.__wrapped__]
        if isinstance(each, FunctionType):
            if _is_library(each.__globals__.get("__name__")):
                return [vars(each).get("__wrapped__")]  # A decorator may hold a user's function.
            own = [*(each.__closure__ or ()), each.__defaults__, each.__kwdefaults__]
            return own + self._globals(each.__globals__, *_names_in(each.__code__))
        if isinstance(each, ModuleType) or (
            isinstance(each, type) and _is_library(each.__module__)
        ):
            return []
        if isinstance(each, Module):
            self.modules.append(each)
            vars(each)  # Python makes this dict on demand, which would look like a change.
        self._holders.append(each)
        return [x for x in gc.get_referents(each) if not _is_constructor(x)]

    def _globals(self, space: dict[str, Any], names: set[str], attributes: set[str]) -> list[Any]:
        """Watch these globals, and these attributes of any user's module among them."""
        found, work, seen = [], [(space, names)], set()
        while work:
            space, names = work.pop()
            self._spaces += itertools.repeat(space, len(names))
            self._names += names
            for each in map(space.get, names):
                found.append(each)
                if isinstance(each, ModuleType) and not (
                    each in seen or _is_library(each.__name__)
                ):
                    seen.add(each)
                    work.append((vars(each), attributes))
        return found


def _is_constructor(each: object) -> bool:
    """What a constructor names has had its effect already."""
    return type(each) is FunctionType and each.__name__ == "__init__"


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


@memoized
def _names_in(code: CodeType) -> tuple[set[str], set[str]]:
    """Return the globals that code reads, and all the names that it uses."""
    codes = list(_nested(code))
    steps = itertools.chain.from_iterable(map(dis.get_instructions, codes))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return read, {name for each in codes for name in each.co_names}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)
