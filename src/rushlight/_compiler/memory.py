"""Say where each stored node lives: in an input's buffer, in a new one, or in the plan's arena.

A write takes over the buffer of the value that it replaces when nothing else will read that value.
No input is overwritten until every check has passed, so a failed plan has changed nothing.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from rushlight._compiler.kernels import WRITES, Instruction, Kernel, copy_kernel
from rushlight._compiler.nodes import Graph, Node
from rushlight._compiler.symbols import Int, hint, larger, round_up, same

_ALIGNMENT = 64


@dataclass(eq=False)
class Buffer:
    nbytes: Int
    first: int  # The steps during which it is in use.
    last: int
    input: int | None = None  # Its slot among the plan's inputs,
    output: int | None = None  # its slot among the outputs,
    offset: Int = 0  # or else where it starts in the arena.


@dataclass
class Schedule:
    """A device-independent plan. A node among the steps is a check: if it is true, stop."""

    steps: list[Kernel | Node]
    buffers: dict[Node, Buffer]
    outputs: list[Buffer]
    arena_bytes: Int
    copies: int  # How many partial writes must first copy their whole base.


def plan_memory(kernels: list[Kernel], graph: Graph, expendable: Collection[int]) -> Schedule:
    """``expendable`` has the slots of the inputs that nothing outside the plan still holds."""
    planner = _Planner(kernels, graph, expendable)
    for index, kernel in enumerate(kernels):
        planner.add(index, kernel)
    outputs = [planner.buffers[node] for node in graph.outputs]
    for slot, buffer in enumerate(outputs):
        buffer.output = slot
    distinct = dict.fromkeys(planner.buffers.values())
    temporaries = [each for each in distinct if each.input is None and each.output is None]
    return Schedule(
        planner.steps, planner.buffers, outputs, _pack_arena(temporaries), planner.copies
    )


class _Planner:
    def __init__(self, kernels: list[Kernel], graph: Graph, expendable: Collection[int]) -> None:
        self.last_read = {node: at for at, kernel in enumerate(kernels) for node in kernel.read}
        self.unchecked = set(graph.checks)
        self.steps: list[Kernel | Node] = []
        self.copies = 0
        inputs = [node for node in graph.nodes if node.op == "input"]
        self.buffers = {node: Buffer(node.nbytes, 0, 0, input=node.detail) for node in inputs}
        # Nodes whose buffers may not be taken over, or already have been.
        self.reserved = {*graph.outputs, *(x for x in inputs if x.detail not in expendable)}

    def add(self, index: int, kernel: Kernel) -> None:
        for node in kernel.read:
            if node in self.buffers:
                self.buffers[node].last = index
        placed = {x.node: self._place(index, kernel, x) for x in kernel.instructions(*WRITES)}
        self.buffers.update(placed)
        self.steps.append(kernel)
        self.steps += [node for node in placed if node in self.unchecked]
        self.unchecked -= placed.keys()

    def _place(self, index: int, kernel: Kernel, write: Instruction) -> Buffer:
        node = write.node
        old = node.base or self._replaced(kernel, write)
        if old is not None and self._is_free(old, index):
            self.reserved.add(old)
            self.buffers[old].last = index
            return self.buffers[old]
        if node.base is not None and node.base.op != "empty":
            self.steps.append(copy_kernel(node.base, node))
            self.copies += 1
        return Buffer(node.nbytes, index, index)

    def _is_free(self, node: Node, index: int) -> bool:
        if node not in self.buffers or node in self.reserved or self.last_read.get(node, 0) > index:
            return False
        return self.buffers[node].input is None or not self.unchecked

    def _replaced(self, kernel: Kernel, write: Instruction) -> Node | None:
        """Return the stored value that a whole write replaces, if it could be done in place."""
        old = write.node.replaces
        while old is not None and old not in self.buffers:
            old = old.replaces
        if old is None or not same(old.nbytes, write.node.nbytes):
            return None
        in_step = [
            each
            for each in kernel.instructions("load")
            if each.node is old and each.dtype is write.dtype and each.access.matches(write.access)
        ]
        return old if len(in_step) == kernel.read.count(old) else None


@dataclass
class _Slot:
    nbytes: Int
    members: list[Buffer]


def _pack_arena(buffers: list[Buffer]) -> Int:
    """Let buffers whose lifetimes do not meet share a slot. Return the arena's size."""
    slots: list[_Slot] = []
    busy: list[tuple[int, int]] = []  # A heap of each slot's last step, and its number.
    free: defaultdict[int, list[int]] = defaultdict(list)  # By size, the latest freed last.
    for buffer in buffers:
        while busy and busy[0][0] < buffer.first:
            number = heapq.heappop(busy)[1]
            free[hint(slots[number].nbytes)].append(number)
        wanted = hint(buffer.nbytes)
        fitting = [size for size, left in free.items() if left and wanted / 2 <= size <= 4 * wanted]
        if not fitting:
            heapq.heappush(busy, (buffer.last, len(slots)))
            slots.append(_Slot(buffer.nbytes, [buffer]))
            continue
        # The nearest in size, and of those the one most likely still to be in cache.
        number = free[min(fitting, key=lambda size: abs(size - wanted))].pop()
        heapq.heappush(busy, (buffer.last, number))
        slot = slots[number]
        if not any(member.nbytes is buffer.nbytes for member in slot.members[-8:]):
            slot.nbytes = larger(slot.nbytes, buffer.nbytes)
        slot.members.append(buffer)
    end = 0
    for slot in slots:
        for member in slot.members:
            member.offset = end
        end = end + round_up(slot.nbytes, _ALIGNMENT)
    return end
