"""Split a kernel into what its machine code depends on, and the words that it is given to run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._compiler.access import Shape
from rushlight._compiler.kernels import Instruction, Kernel
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import Int, product, same, smaller
from rushlight._core import dtypes

# Where a node lives: its slot in the run's table of addresses, and a byte offset from there.
Locate = Callable[[Node], tuple[int, Int]]
IGNORED, UNIT = -1, -2  # Strides that are compiled in. Any other is named by its word's position.
_MANY_ROWS, _SHORT_ROW = 1024, 8


class Table(NamedTuple):
    """Says where things are in the table that a run is given."""

    locate: Locate
    arena: int
    first_scalar: int


class Step(NamedTuple):
    """An instruction, with its numbers replaced by the positions of their words."""

    op: str
    dtype: dtypes.dtype
    arguments: tuple[int, ...]
    detail: Any
    word: int  # Memory has two: slot and offset. A scalar has its slot, a size or iota its value.
    strides: tuple[int, ...]


class LoopSpec(NamedTuple):
    """The first words are the sizes of the dims; a ragged kernel's total comes next.

    The dims are rows, then one of columns if ``has_columns``, then the reduced ones. Vectors run
    along the columns if there are any, and else along the last reduced dim.
    """

    steps: tuple[Step, ...]
    rank: int
    reduced_rank: int
    has_columns: bool
    ragged: bool

    @property
    def row_rank(self) -> int:
        return self.rank - self.reduced_rank - self.has_columns

    @property
    def transposes(self) -> bool:
        """Whether some access finds its neighbours in the next row, and not in the next column."""
        pairs = [step.strides[-2:] for step in self.steps if step.op in ("load", "store")]
        is_ordered = any(step.op == "scatter" for step in self.steps)
        return (
            self.rank > 1
            and not is_ordered
            and not self.reduced_rank
            and any(a == UNIT and b >= 0 for a, b in pairs)
        )


def split(kernel: Kernel, locate: Locate, first_scalar: int) -> tuple[LoopSpec, list[Int]]:
    words: list[Int] = [*kernel.shape, kernel.ragged if kernel.ragged is not None else 0]
    steps = tuple(_step(each, words, locate, first_scalar) for each in kernel.code)
    rank, reduced_rank = len(kernel.shape), len(kernel.reduced)
    ragged = kernel.ragged is not None
    has_columns = _has_columns(steps, kernel.shape, reduced_rank, ragged)
    return LoopSpec(steps, rank, reduced_rank, has_columns, ragged), words


def _step(instruction: Instruction, words: list[Int], locate: Locate, first_scalar: int) -> Step:
    op, dtype, arguments, detail, node, access, _ = instruction
    word = len(words)
    if op in ("scalar", "size"):
        words.append(first_scalar + detail if op == "scalar" else detail)
        detail = None
    elif op == "watch":
        words.append(first_scalar - 1)  # The flag's slot.
    elif op == "constant":
        detail = float(detail).hex() if dtype.is_floating_point else int(detail)  # -0.0 is not 0.0.
    elif node is not None:
        slot, start = locate(node)
        words += [slot, start + access.offset * dtype.itemsize]
    elif op == "iota":
        words.append(access.offset)
    strides = []
    for stride in access.strides if access is not None and op not in ("reduce", "scan") else ():
        strides.append(IGNORED if same(stride, 0) else UNIT if same(stride, 1) else len(words))
        if strides[-1] >= 0:
            words.append(stride)
    return Step(op, dtype, arguments, detail, word, tuple(strides))


def _has_columns(steps: tuple[Step, ...], shape: Shape, reduced: int, ragged: bool) -> bool:
    kept = len(shape) - reduced
    if not reduced or kept <= ragged:
        return kept > ragged
    # Put the vectors where fewer accesses would have to gather.
    full = [x.strides for x in steps if x.strides and x.strides[-1] != IGNORED and x.op != "iota"]
    if sum(each[kept - 1] >= 0 for each in full) < sum(each[-1] >= 0 for each in full):
        return True
    # A row as short as a window's would leave most lanes empty. This sets the order of a sum.
    # One comparison makes one guard, which holds for as long as the answer does.
    margin = smaller(_SHORT_ROW - 1 - shape[-1], shape[kept - 1] - _SHORT_ROW)
    return smaller(margin, product(shape[:kept]) - _MANY_ROWS) >= 0
