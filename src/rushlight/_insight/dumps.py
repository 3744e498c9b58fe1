"""Write recorded calls out, as text or as Graphviz's dot."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight._compiler import tracing
from rushlight._core.graph import Call, Value
from rushlight._core.layout import Layout
from rushlight._runtime import barrier, describing
from rushlight._runtime.batches import Batch
from rushlight._runtime.recipes import CONSTANTS, Recipe
from rushlight._tensor.tensor import Tensor


@dataclass
class Node:
    """A graph is a list of these: its inputs, and then its calls."""

    text: str
    reads: list[int] = field(default_factory=list)


def _type(layout: Layout) -> str:
    return f"{layout.dtype._name}{list(layout.shape)}"


def _view(seen: Layout, whole: Layout | None) -> str:
    if seen is whole:
        return ""
    place = "" if seen.contiguous else f" strides {list(seen.strides)}"
    return f" as {_type(seen)}{place}{f' from {seen.offset}' * bool(seen.offset)}"


def _nodes(
    recording: tracing.Recording, inputs: Sequence[Layout | None], scalars: Iterator[Any]
) -> list[Node]:
    nodes = [Node(f"{_type(each)} data" if each else "data") for each in inputs]
    layouts = [*inputs, *(call.result for call in recording.calls)]
    wiring = (~at if at < 0 else at + len(inputs) for at in recording.wiring)

    def node(call: Call) -> Node:
        reads: list[int] = []

        def argument(operand: Any) -> str:
            if not isinstance(operand, Layout):
                return str(operand and next(scalars))
            reads.append(next(wiring))
            return f"%{reads[-1]}{_view(operand, layouts[reads[-1]])}"

        arguments = [*map(argument, call.operands)]
        arguments += [f"into {argument(call.target)}"] if call.target else []
        arguments += [f"{name}={value!r}" for name, value in call.options.items()]
        return Node(f"{_type(call.result)} {call.formula.name}({', '.join(arguments)})", reads)

    return [*nodes, *map(node, recording.calls)]


def planned(recording: tracing.Recording) -> list[Node]:
    """Return a plan's graph. It keeps neither its inputs nor its numbers."""
    return _nodes(recording, [None] * recording.input_count, itertools.repeat("number"))


class Pending:
    """The calls that some tensors wait for. It holds none of their values."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        roots = [each._storage.value for each in tensors]
        with barrier.lock:  # Another thread's barrier could run them meanwhile.
            batch = Batch(_waited_for(roots))
        places = {value: at for at, value in enumerate(batch.values)}
        inputs = [each for each in dict.fromkeys([*batch.inputs, *roots]) if each not in places]
        kept = sorted({places[each] for each in roots if each in places})
        self._recording = tracing.Recording(batch.calls, batch.wiring, kept, len(inputs))
        self._sizes = [each.layout.nbytes for each in inputs]
        self.nodes = _nodes(self._recording, [x.layout for x in inputs], iter(batch.scalars))
        by_value = dict(zip([*inputs, *batch.values], self.nodes))
        for value, node in by_value.items():
            if value.error is not None:
                node.text += f", unavailable: {value.error}"
            elif value.is_pending and hasattr(value, "site"):
                node.text += f", a check from {value.site}"
        for at, (tensor, value) in enumerate(zip(tensors, roots)):
            names = f" named {tensor._names}" if tensor._names else ""
            by_value[value].text += f", ROOT={at}{_view(tensor._layout, value.layout)}{names}"

    def kernels(self) -> str:
        """Return the kernels that a barrier would run, if it had these tensors alone to keep."""
        calls, first = self._recording.calls, self._recording.input_count
        if not calls:
            return ""
        integers = (*CONSTANTS, *self._sizes, *(n for x in calls for n in tracing.integers_of(x)))
        leaders: dict[int, int] = {}
        places = [leaders.setdefault(each, at) for at, each in enumerate(integers)]
        kernels = describing.kernels_of(Recipe(self._recording, (), integers, places), integers)
        return "".join(
            f"{each.kind} kernel: {', '.join(f'%{first + at}' for at in each.shares)}\n"
            for each in kernels
        )


def _waited_for(roots: Sequence[Value]) -> list[Value]:
    found: set[Value] = set()
    stack = list(roots)
    while stack:
        each = stack.pop()
        if type(each) is Value and each.is_pending and each not in found:
            found.add(each)
            stack += each.inputs
    return sorted(found, key=lambda value: value.order)


def text(nodes: Sequence[Node]) -> str:
    return "IR {\n" + "".join(f"  %{at} = {node.text}\n" for at, node in enumerate(nodes)) + "}\n"


# Graphviz reads entities, too, in a quoted label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\n", "&": "&amp;"})


def dot(graphs: Iterable[Sequence[Node]]) -> str:
    lines = ["digraph G {", "  node [shape=box]"]
    for number, nodes in enumerate(graphs):
        for at, node in enumerate(nodes):
            lines.append(f'  n{number}_{at} [label="%{at} = {node.text.translate(_ESCAPES)}"]')
            lines += [f"  n{number}_{each} -> n{number}_{at}" for each in node.reads]
    return "\n".join([*lines, "}\n"])
