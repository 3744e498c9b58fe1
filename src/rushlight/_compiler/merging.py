"""Merge kernels with their neighbours in the graph, and order what remains.

This is what gives a kernel several outputs, a matrix product its epilogue, and softmax one pass
over memory. The order keeps each kernel after those that make what it reads, and after those that
read what it overwrites.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from rushlight._compiler.inlining import MAX_AWAITED
from rushlight._compiler.joining import join
from rushlight._compiler.kernels import WRITES, Kernel
from rushlight._compiler.nodes import Graph, Node


@dataclass(eq=False)
class _Group:
    kernel: Kernel
    position: int
    needs: set[_Group] = field(default_factory=set)
    users: set[_Group] = field(default_factory=set)
    merged_into: _Group | None = None

    def current(self) -> _Group:
        group = self
        while group.merged_into is not None:
            group = group.merged_into
        return group


def merge_kernels(kernels: list[Kernel], graph: Graph) -> list[Kernel]:
    """Return the merged kernels, with those that the checks need first."""
    merger = _Merger()
    for kernel in kernels:
        merger.add(kernel)
    groups = sorted((x for x in merger.groups if not x.merged_into), key=lambda x: x.position)
    early = {merger.makers[check].current() for check in graph.checks}
    for group in reversed(groups):
        if group in early:
            early |= group.needs
    groups.sort(key=lambda group: group not in early)
    return _without_unread_stores([group.kernel for group in groups], graph)


class _Merger:
    def __init__(self) -> None:
        self.groups: list[_Group] = []
        self.makers: dict[Node, _Group] = {}
        self.readers: defaultdict[Node, list[_Group]] = defaultdict(list)

    def add(self, kernel: Kernel) -> None:
        group = _Group(kernel, len(self.groups))
        self.groups.append(group)
        (node,) = kernel.written
        read = list(dict.fromkeys(kernel.read))
        earlier = [self.makers[each] for each in read if each in self.makers]
        for need in earlier + self._readers_of_overwritten(node):
            group.needs.add(need.current())
            need.current().users.add(group)
        partners = self._partners(kernel, read)
        self.makers[node] = group
        for each in read:
            self.readers[each].append(group)
        for partner, link in partners:
            _try_to_merge(partner.current(), group.current(), link)

    def _readers_of_overwritten(self, node: Node) -> list[_Group]:
        old = node.base or node.replaces
        while old is not None and old not in self.makers and old.op != "input":
            old = old.replaces  # That one was inlined.
        return self.readers[old] if old else []

    def _partners(self, kernel: Kernel, read: list[Node]) -> list[tuple[_Group, Node]]:
        """Return groups to merge with, latest first, each with the node that links them."""
        found = [(self.makers[each].current(), each) for each in read if each in self.makers]
        found.sort(key=lambda pair: -pair[0].position)
        if kernel.reduced:  # Reductions of one tensor can share a pass over it.
            loads = [
                x for x in kernel.instructions("load") if not x.access.ignored_dims(kernel.shape)
            ]
            for load in loads[:2]:
                siblings = [each.current() for each in self.readers[load.node][-3:]]
                found += [(each, load.node) for each in siblings if each.kernel.reduced]
        return found


def _try_to_merge(one: _Group, other: _Group, link: Node) -> None:
    if one is other:
        return
    first, second = sorted((one, other), key=lambda group: group.position)
    if all(need.position <= first.position for need in second.needs):
        position = first.position
    elif len(first.needs | second.needs) > 2 * MAX_AWAITED:
        return  # Putting the first off would keep too many results in memory.
    elif all(user.position >= second.position for user in first.users):
        position = second.position
    else:
        return  # Something may have to run between them.
    kernel = join(first.kernel, second.kernel, link)
    if kernel is None:
        return
    first.kernel, first.position, second.merged_into = kernel, position, first
    for need in second.needs:
        need.users = need.users - {second} | {first}
    for user in second.users:
        user.needs = user.needs - {second} | {first}
    first.needs = (first.needs | second.needs) - {first, second}
    first.users = (first.users | second.users) - {first, second}


def _without_unread_stores(kernels: list[Kernel], graph: Graph) -> list[Kernel]:
    needed = {*graph.outputs, *graph.checks}
    kept = []
    for kernel in reversed(kernels):
        writes = [at for at, x in enumerate(kernel.code) if x.op in WRITES and x.node in needed]
        writes += _for_watches(kernel, writes) if graph.watches else ()
        if writes:
            kept.append(kernel.keeping(writes))
            needed.update(kept[-1].read)
    return kept[::-1]


def _for_watches(kernel: Kernel, needed: list[int]) -> list[int]:
    """Return the further writes to keep, since a watch runs only if some write depends on it."""

    def watches(writes: list[int]) -> int:
        return sum(1 for _ in kernel.keeping(writes).instructions("watch"))

    extra: list[int] = []
    for at in reversed(range(len(kernel.code))):
        if kernel.code[at].op in WRITES and watches([*needed, *extra, at]) > watches(
            needed + extra
        ):
            extra.append(at)
    return extra
