"""Turn a batch of recorded calls into a graph of primitives over traced integers.

A call splits into a *form*, which keys plans, and *integers*, which do not. ``_Reader`` puts the
two together again, so it must walk a call in the order of ``integers_of``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._compiler import attention, placing, products, vendor
from rushlight._compiler.access import Access, Shape, row_major
from rushlight._compiler.expressions import Builder, Expression
from rushlight._compiler.nodes import Graph, Node, View
from rushlight._compiler.symbols import Int, product
from rushlight._compiler.views import expanded, is_whole, permuted
from rushlight._core import dtypes
from rushlight._core.graph import Call
from rushlight._core.layout import Layout

_RULES: dict[str, Callable[..., Expression]] = {
    "matmul": products.matmul,
    "contract": products.contract,
    "attend": attention.attend,
    "attend_backward": attention.attend_backward,
    "vendor_attend": vendor.attend,
    "vendor_convolve": vendor.convolve,
    "permute": placing.permute,
    "reshape": placing.reshape,
    "expand": placing.expand,
    "crop": placing.crop,
    "windows": placing.windows,
    "filled": placing.filled,
    "blank": placing.blank,
    "padded": placing.padded,
    "place": placing.place,
    "concatenate": placing.concatenate,
}


@dataclass(frozen=True)
class Recording:
    """A batch of calls without its data."""

    calls: Sequence[Call]
    # For each value that a call reads, in order: the call that makes it, or ~slot for an input.
    wiring: Sequence[int]
    kept: Sequence[int]  # The calls whose results outlive the plan.
    input_count: int

    @property
    def is_on_gpu(self) -> bool:
        return any(call.result.device._is_gpu for call in self.calls[:1])


def describe(call: Call) -> tuple[Any, ...]:
    """Return a call's form."""
    form: list[Any] = [call.formula, call.casts, call.result.dtype, *call.options.items()]
    form.append(tuple(size > 1 for size in call.result.shape))
    for operand, cast in zip((*call.operands, call.target), (*call.casts, None)):
        if isinstance(operand, Layout):
            form.append((operand.dtype, *[(n > 1, min(step, 2)) for n, step in _dims(operand)]))
        else:
            form.append(operand and cast and _scalar_dtype(operand, cast))
    return tuple(form)


def integers_of(call: Call) -> tuple[int, ...]:
    integers = [size for size in call.result.shape if size > 1]
    for operand in (*call.operands, call.target):
        if isinstance(operand, Layout):
            integers += [each for pair in _dims(operand) for each in pair if each > 1]
            integers.append(operand.offset)
    return tuple(integers)


def _dims(layout: Layout) -> list[tuple[int, int]]:
    return [(n, step if n > 1 else 0) for n, step in zip(layout.shape, layout.strides)]


def _scalar_dtype(number_type: type, cast: dtypes.dtype) -> dtypes.dtype:
    """An int that is used as a float travels as one, so that 0 and 0.5 share a plan."""
    return dtypes.float64 if number_type is float or cast.is_floating_point else dtypes.int64


def trace(recording: Recording, integers: Sequence[Int]) -> tuple[Graph, list[dtypes.dtype]]:
    """Return the graph and its scalars' dtypes. ``integers`` starts with the inputs' bytes."""
    reader = _Reader(recording, iter(integers))
    graph, taken = reader.builder.graph, set()
    for graph.call, call in enumerate(recording.calls):
        reader.made.append(reader.run(call))
    for graph.call in recording.kept:
        node = reader.builder.watched.get(reader.made[graph.call], reader.made[graph.call])
        if node.op == "input" or node in taken:  # Each result needs memory of its own.
            shape = (product(node.shape),)
            flat = View(node, node.verbatim_dtype, shape, row_major(shape))
            node = reader.builder.copy(flat).node
        taken.add(node)
        graph.outputs.append(node)
    return graph, reader.scalars


class _Reader:
    def __init__(self, recording: Recording, integers: Iterator[Int]) -> None:
        self.builder = Builder(_RULES)
        self.builder.splits_products = not recording.is_on_gpu
        self.integers = integers
        self.wiring = iter(recording.wiring)
        self.made: list[Node] = []
        self.scalars: list[dtypes.dtype] = []
        self.inputs = [
            self.builder.graph.add(Node("input", dtypes.uint8, (next(integers),), detail=slot))
            for slot in range(recording.input_count)
        ]

    def run(self, call: Call) -> Node:
        shape = tuple(map(self._integer, call.result.shape))
        arguments = [self._operand(call, *pair) for pair in zip(call.operands, call.casts)]
        target = None if call.target is None else self._view(call.target)
        produced = shape if target is None else target.shape
        options = call.options | ({"shape": produced} if call.formula.takes_shape else {})
        result = call.formula.function(*arguments, **options)
        result = expanded(self.builder.cast(result, (target or call.result).dtype).view, produced)
        if target is None:
            return self.builder.as_node(result)
        return self._write(target, result, call.result.dtype, shape)

    def _write(self, target: View, source: View, dtype: dtypes.dtype, shape: Shape) -> Node:
        if target.dtype is dtype and (node := self.builder.scatter_in_place(target, source, shape)):
            return node
        order = target.access.memory_order()
        if target.dtype is not dtype or not is_whole(permuted(target, order)):
            return self.builder.assign(target.node, dtype, shape, target.access, source)
        node = self.builder.as_node(permuted(source, order))
        if node.replaces is None and node.position > target.node.position:
            node.replaces = target.node
        return node

    def _operand(self, call: Call, operand: Any, cast: dtypes.dtype | None) -> Expression | None:
        if operand is None or cast is None:
            return None
        if isinstance(operand, Layout):
            value = Expression(self.builder, self.builder.best_source(self._view(operand)))
        else:
            self.scalars.append(_scalar_dtype(operand, cast))
            value = self.builder.immediate("scalar", self.scalars[-1], len(self.scalars) - 1)
        return self.builder.cast(self.builder.cast(value, cast), call.formula.reads_as(cast))

    def _view(self, layout: Layout) -> View:
        source = next(self.wiring)
        pairs = [
            (self._integer(size), self._integer(stride) if size > 1 else 0)
            for size, stride in zip(layout.shape, layout.strides)
        ]
        access = Access(tuple(stride for _, stride in pairs), next(self.integers))
        node = self.made[source] if source >= 0 else self.inputs[~source]
        return View(node, layout.dtype, tuple(size for size, _ in pairs), access)

    def _integer(self, value: int) -> Int:
        return next(self.integers) if value > 1 else value
