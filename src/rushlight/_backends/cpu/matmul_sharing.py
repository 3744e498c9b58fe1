"""Pack a right operand once for all the products of a plan that use it, as a recurrent layer's do.

The copies lie after the arena's own buffers, and so do not outlive the plan.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from rushlight._backends.cpu import matmul_blocking
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.matmul_blocking import Place
from rushlight._backends.cpu.matmul_thin import ThinSpec
from rushlight._backends.cpu.matmul_tiled import TiledSpec
from rushlight._backends.cpu.scheduler import Launch
from rushlight._backends.loop_specs import Table
from rushlight._compiler.kernels import Kernel
from rushlight._compiler.memory import Schedule
from rushlight._compiler.nodes import Node, View
from rushlight._compiler.symbols import all_same, at_most

_BUDGET_BYTES = 64 * 2**20
_LEAST_USES = 3


@dataclass
class _Shared:
    view: View
    uses: int = 0
    place: Place | None = None


class PackedCopies:
    def __init__(self, schedule: Schedule, table: Table, target: Target) -> None:
        self.table, self.target = table, target
        self.start = self.end = schedule.arena_bytes
        self.shared: dict[Node, _Shared] = {}
        by_source: defaultdict[Node, list[_Shared]] = defaultdict(list)
        for step in schedule.steps:
            node = step.matmul if isinstance(step, Kernel) else None
            if node is not None and len(node.shape) == 2 and not node.detail.window_rows:
                right = node.operands[1]
                self.shared[node] = _found_or_added(right, by_source[right.node])
                self.shared[node].uses += 1

    def find(self, node: Node, spec: ThinSpec | TiledSpec) -> tuple[Launch | None, Place | None]:
        """Return the step that must run first, and where the product's copy is. Either may lack."""
        shared = self.shared.get(node)
        if shared is None or shared.uses < _LEAST_USES or isinstance(spec, ThinSpec):
            return None, None
        if shared.place is not None:
            return None, shared.place
        end = self.end + matmul_blocking.packed_bytes(node, spec, self.target)
        if not at_most(end - self.start, _BUDGET_BYTES):
            return None, None
        shared.place, self.end = (self.table.arena, self.end), end
        locate = self.table.locate
        return matmul_blocking.plan_packing(
            node, spec, shared.place, locate, self.target
        ), shared.place


def _found_or_added(view: View, known: list[_Shared]) -> _Shared:
    for each in known[-4:]:
        other = each.view
        if (
            other.dtype is view.dtype
            and all_same(other.shape, view.shape)
            and other.access.matches(view.access)
        ):
            return each
    known.append(_Shared(view))
    return known[-1]
