"""A kernel: an iteration domain, and straight-line code to run at each of its points.

Besides the graph's elementwise ops and immediates, an instruction can be:

- ``load``, ``gather``, ``store``, ``scatter``: these touch ``node`` through ``access``.
- ``reduce``: its ``access`` ignores exactly the dims that it reduces. Its result is the same for a
  whole row, and later instructions may use it at each point of that row.
- ``scan``: like ``reduce``, but gives the result so far at each point. Only a store follows it.
- ``product``: this point's element of the kernel's matrix product.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rushlight._compiler.access import Access, Shape, row_major
from rushlight._compiler.nodes import Node, View
from rushlight._compiler.symbols import Int, is_constant, product
from rushlight._core import dtypes

WRITES = ("store", "scatter")
_LONG_REDUCTION, _FEW_ROWS = 65536, 64
_LONG_COLUMN, _FEW_COLUMNS = 1024, 256


class Instruction(NamedTuple):
    op: str
    dtype: dtypes.dtype
    arguments: tuple[int, ...] = ()  # Positions of earlier instructions.
    detail: Any = None
    node: Any = None
    access: Any = None
    call: int = 0  # The recorded call that this does work for.


@dataclass(frozen=True, eq=False)
class Kernel:
    shape: Shape
    code: tuple[Instruction, ...]
    matmul: Node | None = None  # If set, the domain is (batch..., rows, columns).
    # If set, dim 0 counts chunks of the first reduced dim, which has this many elements in all.
    ragged: Int | None = None
    attention: Node | None = None  # If set, the code only names the node that this fills.
    routine: Node | None = None  # Likewise.

    def instructions(self, *ops: str) -> Iterator[Instruction]:
        return (each for each in self.code if each.op in ops)

    @functools.cached_property
    def reduced(self) -> tuple[int, ...]:
        first = next(self.instructions("reduce", "scan"), None)
        return () if first is None else first.access.ignored_dims(self.shape)

    @property
    def reduced_size(self) -> Int:
        return product(self.shape[dim] for dim in self.reduced)

    @property
    def kept_size(self) -> Int:
        reduced = self.reduced
        return product(size for dim, size in enumerate(self.shape) if dim not in reduced)

    @property
    def is_long_reduction(self) -> bool:
        """Whether threads must share rows, because there are too few to go round."""
        if any(self.instructions("scan")):
            return False
        if self.walks_down_columns:  # Then a vector takes dozens of them at once.
            return self.reduced_size >= _LONG_COLUMN and self.kept_size <= _FEW_COLUMNS
        return self.reduced_size >= _LONG_REDUCTION and self.kept_size <= _FEW_ROWS

    @property
    def walks_down_columns(self) -> bool:
        """Whether the fullest load has its neighbours along a dim that is not reduced."""
        loads = [each.access for each in self.instructions("load")]
        if not loads:
            return False
        fullest = min(loads, key=lambda access: len(access.ignored_dims(self.shape)))
        units = {dim for dim, step in enumerate(fullest.strides) if is_constant(step, 1)}
        return bool(units) and units.isdisjoint(self.reduced)

    @property
    def operands(self) -> tuple[View, ...]:
        """What this reads in some order of its own, rather than point by point."""
        node = self.matmul or self.attention or self.routine
        return node.operands if node else ()

    @property
    def written(self) -> list[Node]:
        return [each.node for each in self.instructions(*WRITES)]

    @property
    def read(self) -> list[Node]:
        """The nodes that must exist before this runs, the bases of its writes among them."""
        nodes = [each.node for each in self.instructions("load", "gather")]
        nodes += [operand.node for operand in self.operands]
        return nodes + [node.base for node in self.written if node.base is not None]

    def over(self, shape: Shape, change: Callable[[Access], Access]) -> Kernel:
        """Return this kernel on another domain, with ``change`` applied to each access."""
        code = [x if x.access is None else x._replace(access=change(x.access)) for x in self.code]
        return replace(self, shape=shape, code=tuple(code))

    def permuted(self, order: list[int]) -> Kernel:
        if order == list(range(len(self.shape))):
            return self
        shape = tuple(self.shape[dim] for dim in order)
        return self.over(shape, lambda access: access.permuted(order))

    def keeping(self, writes: Iterable[int]) -> Kernel:
        """Return this kernel with only the writes at the given positions, and what they need."""
        needed = set(writes)
        for at in reversed(range(len(self.code))):
            if at in needed:
                needed.update(self.code[at].arguments)
        if len(needed) == len(self.code):
            return self
        moved = {old: new for new, old in enumerate(sorted(needed))}
        return replace(self, code=tuple(renumbered(self.code[old], moved) for old in moved))


def accumulator(kind: str, dtype: dtypes.dtype) -> dtypes.dtype:
    """Return the dtype in which a reduction is carried out."""
    return dtypes.float64 if kind == "total" and dtype.is_floating_point else dtype


def renumbered(instruction: Instruction, moved: Any) -> Instruction:
    op, dtype, arguments, *rest = instruction
    return Instruction(op, dtype, tuple([moved[old] for old in arguments]), *rest)


def copy_kernel(source: Node, destination: Node) -> Kernel:
    """Copy all of ``source``, which has as many bytes as ``destination``."""
    shape, dtype = (product(destination.shape),), destination.verbatim_dtype
    load = Instruction("load", dtype, node=source, access=row_major(shape))
    store = Instruction("store", dtype, (0,), None, destination, load.access, destination.call)
    return Kernel(shape, (load, store))
