"""The compiler's graph: primitives on immutable, row-major values, in program order.

========  ===================================================================================
op        meaning
========  ===================================================================================
input     a buffer that the plan is given; ``detail`` is its slot
scalar    a Python number given at run time; ``detail`` is its slot
size      a traced integer, in ``detail``
constant  a number that is part of a formula, in ``detail``
iota      each element is its own position
empty     memory that later writes fill
reduce    ``detail`` names the primitive; reduced dims stay, with size 1
scan      a reduction that keeps every partial result; ``detail`` is the primitive and the dim
matmul    a batch of matrix products; ``detail`` is a ``Product``
attention the flat results of ``prims.attend`` or its gradients; ``detail`` is an ``Attention``
routine   the flat results of a call to a GPU's library; ``detail`` is a ``Routine``
gather    operand 0 is read at its own position plus operand 1
assign    ``base``, with operand 0 written at ``target``
scatter   the same, at ``target`` plus operand 1; ``detail`` names how to combine, if at all
watch     operand 0, as it is; sets the run's flag if that is less finite than the other operands
any other an elementwise primitive, or ``copy``
========  ===================================================================================
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight._compiler.access import Access, Shape
from rushlight._compiler.symbols import Int, product
from rushlight._core import dtypes, vendor

IMMEDIATES = frozenset({"scalar", "size", "constant", "iota"})  # These occupy no memory.
DRIVEN = frozenset({"matmul", "attention", "routine"})  # These have their own code, not loops.
_NOT_MAPS = IMMEDIATES | DRIVEN | {"input", "empty", "reduce", "scan", "assign", "scatter"}


class Product(NamedTuple):
    """The operands may be of a half type. The result is then float32."""

    # If not 0, operand 0 has this many dims of rows, and then any number of dims of depth.
    window_rows: int = 0
    # If set, each index of the first batch dim sums only its own part of the depth, this long.
    part_depth: Int | None = None


class Attention(NamedTuple):
    """The operands are: scale, query, key, value; for gradients, the result, its statistics and its
    gradient; and last any mask. All but the scale have one batch shape.
    """

    backward: bool
    causal: bool
    has_mask: bool
    results: tuple[Access, ...]  # Where each lies, by [part, *batch, position, width].
    parts: Int = 1


class Routine(NamedTuple):
    how: vendor.Convolution | vendor.Attention
    results: tuple[tuple[dtypes.dtype, Shape, Access], ...]


@dataclass(eq=False, slots=True)
class View:
    """A node's elements, read as ``dtype`` over the domain ``shape``."""

    node: Node
    dtype: dtypes.dtype
    shape: Shape
    access: Access


@dataclass(eq=False, slots=True, repr=False)
class Node:
    op: str
    dtype: dtypes.dtype
    shape: Shape
    operands: tuple[View, ...] = ()
    detail: Any = None
    base: Node | None = None
    target: Access | None = None
    replaces: Node | None = None  # The value that this overwrites in the user's program.
    position: int = 0
    call: int = 0  # The recorded call that this came from.
    stored_because: str = ""  # If set before inlining, the node is never inlined.

    @property
    def is_map(self) -> bool:
        """Whether each element can be computed by itself, and so inside another kernel."""
        return self.op not in _NOT_MAPS

    @property
    def nbytes(self) -> Int:
        return product(self.shape) * self.dtype.itemsize

    @property
    def verbatim_dtype(self) -> dtypes.dtype:
        """The dtype in which to copy this. A view as another dtype can leave any byte in a bool."""
        return dtypes.uint8 if self.dtype is dtypes.bool_ else self.dtype

    def __repr__(self) -> str:
        return f"%{self.position}"


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)  # Distinct, and none is an input.
    checks: list[Node] = field(default_factory=list)  # One bool each; true means failure.
    watches: list[Node] = field(default_factory=list)  # Computed even if nothing reads them.
    call: int = 0  # The one that is being traced.

    def add(self, node: Node) -> Node:
        node.position, node.call = len(self.nodes), self.call
        self.nodes.append(node)
        return node


def live_nodes(graph: Graph) -> list[Node]:
    """Return the nodes that an output or a check depends on."""
    needed = {*graph.outputs, *graph.checks, *graph.watches}
    for node in reversed(graph.nodes):  # Users follow their inputs, so one sweep is enough.
        if node in needed:
            needed.update(operand.node for operand in node.operands)
            if node.base is not None:
                needed.add(node.base)
    return [node for node in graph.nodes if node in needed]
