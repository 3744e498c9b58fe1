"""Gather programs and their kernels into one object file.

It defines two symbols: a stream of 32-bit numbers that describes the programs, and a table of
their functions and constants.
In the stream a list or a string is its length and then its items; a tuple is its items.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._backends.cpu import ir, jit, lowering, scheduler
from rushlight._backends.cpu.host import Target
from rushlight._core import dtypes

# In the order of ``ScalarType``.
DTYPES = (
    *(dtypes.bool_, dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
    *(dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
)
# Raise the number with any change to the stream, so that old objects and new headers do not link.
PREFIX = "rushlight1"


class Image:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._numbers: dict[Any, int] = {}
        self._modules: list[str] = []

    def function(self, spec: Any) -> int:
        """Return the place in the table of a kernel or, for None, of the loop driver."""
        if spec is None:
            return self._entry(None, lambda: ir.module(scheduler.loop_driver("kernel")))
        return self._entry((type(spec), spec), lambda: lowering.source(spec, self.target))

    def constant(self, array: np.ndarray) -> int:
        """Constants live here, so that a file of weights holds only what has a name of its own."""
        contents = array.tobytes()
        return self._entry(contents, lambda: _data("kernel", "internal ", contents))

    def _entry(self, key: Any, source: Callable[[], str]) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._modules)
            self._modules.append(source())
        return self._numbers[key]

    def object_code(self, name: str, programs: Sequence[Any], is_library: bool = False) -> bytes:
        """The library's symbols are weak, as each folder has a copy. It has the scheduler too."""
        linkage = "weak " * is_library
        modules = [_private(text, at) for at, text in enumerate(self._modules)]
        if is_library:
            shared = ir.module(*scheduler.pool_functions())
            modules.append(
                re.sub(r"^define (\w+) @", rf"define weak \1 @{PREFIX}_", shared, flags=re.M)
            )
        lines = [line for module in modules for line in module.splitlines()]
        is_common = re.compile("declare |attributes ").match
        table = ", ".join(f"ptr @kernel.{at}" for at in range(len(self._modules)))
        data = [
            f"@{PREFIX}_{name}_table = {linkage}constant [{len(self._modules)} x ptr] [{table}]",
            _data(f"{PREFIX}_{name}_stream", linkage, self._stream(programs)),
        ]
        own = [line for line in lines if not is_common(line)]
        return jit.compile_object(
            "\n".join([*dict.fromkeys(filter(is_common, lines)), *own, *data]), self.target
        )

    def _stream(self, programs: Sequence[Any]) -> bytes:
        """It starts with the width of the vectors, and where each program starts."""
        bodies = [list(_numbers(tuple(each.fields()))) for each in programs]
        starts = np.cumsum([1 + len(bodies), *map(len, bodies[:-1])])
        return np.concatenate([[self.target.vector_bytes], starts, *bodies]).astype("i4").tobytes()


def _data(name: str, linkage: str, contents: bytes) -> str:
    escaped = "\\" + contents.hex("\\")
    return f'@{name} = {linkage}constant [{len(contents)} x i8] c"{escaped}", align 64'


def _private(module: str, number: int) -> str:
    """Give a module's own names a number, and hide them from the linker."""
    defined = "|".join(map(re.escape, re.findall(r"^(?:define .*?)?@([\w.]+)", module, re.M)))
    module = re.sub(rf"@({defined})(?![\w.])", rf"@\1.{number}", module)
    return re.sub(r"^define (?!internal )", "define internal ", module, flags=re.M)


def _numbers(item: Any) -> Iterator[int]:
    if isinstance(item, str):
        item = list(item.encode(errors="replace"))
    if isinstance(item, list):
        yield len(item)
    if isinstance(item, (list, tuple)):
        for each in item:
            yield from _numbers(each)
    else:
        number = DTYPES.index(item) if isinstance(item, dtypes.dtype) else int(item)
        if not -(2**31) <= number < 2**31:
            raise NotImplementedError(f"a static size of {number} is too large to be exported")
        yield number
