"""Decide which nodes are stored, and give each of those a kernel with the rest inlined.

Works from the outputs backwards. A map is computed inside its reader's kernel unless
- it is an output, or something needs it in memory (a product, a gather, a partial write);
- it would be computed several times, and is not cheap;
- the reader's view of it cannot be restated as strides on its own operands;
- it would then read a buffer after a write has changed it; or
- the reader's kernel is already large, or already waits for several later results, which must
  all stay in memory until it runs.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rushlight._compiler.access import Access, Shape, are_disjoint, restate, row_major
from rushlight._compiler.kernels import Instruction, Kernel
from rushlight._compiler.nodes import DRIVEN, IMMEDIATES, Graph, Node, View, live_nodes
from rushlight._compiler.symbols import all_same, product, same
from rushlight._core import dtypes

MAX_INSTRUCTIONS = 192
_CHEAP_OPS = frozenset(
    {"add", "sub", "mul", "neg", "and", "or", "xor", "not", "eq", "ne", "lt", "le", "gt", "ge"}
    | {"where", "cast", "absolute", "maximum", "minimum", "wrap_index", "bits_as", "reduce", "scan"}
)
# In units of one cheap op.
_LOAD_COST, _COSTLY_OP = 3, 16
_REPEAT_LIMIT, _BROADCAST_LIMIT = 5, 15
MAX_AWAITED = 3

# Why a node is stored.
PARTIAL = "it is a long reduction, whose parts another kernel combines"
_RESULT = "it is held past the barrier"
_CHECK = "it is a check, which must pass before anything is overwritten"
_LARGE = "its reader's kernel is at the limit of size"
_REPEATED = "it is read in several ways, and costs too much to compute for each"
_AWAITED = "its reader waits for later results, which would all stay in memory"
_BROADCAST = "it is broadcast, and costs too much to compute for each use"
_VIEWED = "it is read through a view that strides cannot express, or after its input is written"
_IN_MEMORY = {
    "matmul": "a matrix product or convolution reads it, and needs it in memory",
    "attention": "attention reads it, and needs it in memory",
    "routine": "cuDNN reads it, and needs it in memory",
    "gather": "it is indexed, and so must be in memory",
    "cast": "it is viewed as another dtype",
    "base": "a later kernel fills part of it, as for cat, pad or a write to a view",
}
_OF_ITS_KIND = {
    "matmul": "it is a matrix product, and a reader cannot be its epilogue",
    "attention": "it is attention, which has a kernel of its own",
    "routine": "cuDNN computes it",
    "reduce": "it is a reduction, and a reader runs over other dims or must wait for other work",
    "scan": "it is a scan, which is not fused with what follows",
    "assign": "it fills part of a tensor, as for cat, pad or a write to a view",
    "scatter": "it is a write through indices",
}


@dataclass(eq=False)
class _Root:
    """A stored node, and the terms of its kernel."""

    node: Node
    domain: Shape
    terms: list[_Term] = field(default_factory=list)
    operands: list[_Term] = field(default_factory=list)
    awaited: int = 0  # Full-size temporaries that it loads, among the nodes visited so far.


@dataclass(eq=False)
class _Term:
    """One node as one kernel sees it. It is a load unless it has been given arguments."""

    root: _Root
    node: Node
    dtype: dtypes.dtype
    access: Access
    arguments: list[_Term] | None = None
    source: Access | None = None  # Where a gather reads.


def build_kernels(graph: Graph) -> list[Kernel]:
    """Return one kernel for each stored node, in program order."""
    nodes = live_nodes(graph)
    inliner = _Inliner(
        nodes, dict.fromkeys(graph.outputs, _RESULT) | dict.fromkeys(graph.checks, _CHECK)
    )
    for node in reversed(nodes):
        inliner.visit(node)
    return [_kernel(root) for root in reversed(inliner.roots)]


class _Inliner:
    def __init__(self, nodes: list[Node], results: dict[Node, str]) -> None:
        self.results = results
        self.stored = {node: node.stored_because for node in nodes if node.stored_because}
        self.stored |= dict(pair for node in nodes for pair in _needed_in_memory(node)) | results
        self.costs = _costs(nodes, self.stored)
        self.first_write = {node.base: node for node in reversed(nodes) if node.base is not None}
        self.terms: defaultdict[Node, list[_Term]] = defaultdict(list)
        self.roots: list[_Root] = []

    def visit(self, node: Node) -> None:
        terms = self.terms.pop(node, [])
        if node.op in IMMEDIATES or node.op in ("input", "empty"):
            return
        reason = self.stored.get(node) or _OF_ITS_KIND.get(node.op) or self._objection(node, terms)
        if not reason:
            accesses = [self._operand_accesses(term) for term in terms]
            if None not in accesses:
                for term, found in zip(terms, accesses):
                    self._inline(term, found or [])
                return
        node.stored_because = reason or _VIEWED
        self._store(node)
        for term in terms if node not in self.results else ():
            term.root.awaited += not term.access.ignored_dims(term.root.domain)

    def _objection(self, node: Node, terms: list[_Term]) -> str:
        """Return why a map is not worth inlining, if it is not."""
        if node.op == "watch" and not any(map(_covers, terms)):
            return "every element is checked for being finite, and not all are read"
        if any(len(term.root.terms) > MAX_INSTRUCTIONS for term in terms):
            return _LARGE
        cost = self.costs[node]
        if cost > _REPEAT_LIMIT and (len(terms) > 1 or terms[0].root.awaited >= MAX_AWAITED):
            return _REPEATED if len(terms) > 1 else _AWAITED
        if len(terms) > 1 or not node.shape:
            return ""  # Kernels compute what is 0-d once, outside their loops.
        is_broadcast = cost > _BROADCAST_LIMIT and terms[0].access.ignored_dims(
            terms[0].root.domain
        )
        return _BROADCAST if is_broadcast else ""

    def _operand_accesses(self, term: _Term) -> list[Access] | None:
        node, domain = term.node, term.root.domain
        unchanged = all_same(node.shape, domain) and term.access.matches(row_major(domain))
        accesses = []
        for operand in node.operands:
            access: Access | None = operand.access
            if not unchanged:
                access = restate(operand.access, node.shape, term.access, domain)
            if access is None or not self._reads_in_time(term, operand, access):
                return None
            accesses.append(access)
        return accesses

    def _reads_in_time(self, term: _Term, operand: View, access: Access) -> bool:
        """Whether a partial write to the operand could still reuse its buffer."""
        reader = term.root.node
        if reader.base is operand.node:
            domain = term.root.domain
            direct = term.node.op != "gather"
            return direct and is_safe_beside(reader, operand.dtype, access, reader.target, domain)
        write = self.first_write.get(operand.node)
        return write is None or not term.node.position < write.position < reader.position

    def _inline(self, term: _Term, accesses: list[Access]) -> None:
        pairs = list(zip(term.node.operands, accesses))
        if term.node.op == "gather":
            term.source = pairs.pop(0)[1]
        term.arguments = [self._term(term.root, operand, access) for operand, access in pairs]

    def _term(self, root: _Root, view: View, access: Access) -> _Term:
        known = self.terms[view.node]
        for term in reversed(known[-16:]):  # A miss only repeats a load or stores a node.
            if term.root is root and term.dtype is view.dtype and term.access.matches(access):
                return term
        known.append(_Term(root, view.node, view.dtype, access))
        root.terms.append(known[-1])
        return known[-1]

    def _store(self, node: Node) -> None:
        own_domain = node.is_map or node.op in DRIVEN
        root = _Root(node, node.shape if own_domain else node.operands[0].shape)
        self.roots.append(root)
        if node.is_map:
            term = _Term(root, node, node.dtype, row_major(node.shape))
            root.terms.append(term)
            root.operands = [term]
            self._inline(term, [operand.access for operand in node.operands])
        elif node.op not in DRIVEN:
            root.operands = [self._term(root, each, each.access) for each in node.operands]


def is_safe_beside(
    write: Node, dtype: dtypes.dtype, read: Access, target: Access | None, domain: Shape
) -> bool:
    """Whether a kernel can load from a buffer while it makes a partial write to it."""
    if write.op != "assign" or target is None or dtype is not write.operands[0].dtype:
        return False
    return read.matches(target) or are_disjoint(read, target, domain)


def _covers(term: _Term) -> bool:
    """Whether a kernel visits every element of a node."""
    order = term.access.memory_order()
    moving = [dim for dim in order if dim not in term.access.ignored_dims(term.root.domain)]
    shape = tuple(term.root.domain[dim] for dim in moving)
    whole = same(product(shape), product(term.node.shape))
    return whole and term.access.permuted(moving).matches(row_major(shape))


def _needed_in_memory(node: Node) -> list[tuple[Node, str]]:
    count = None if node.op in DRIVEN else int(node.op == "gather")
    needed = [(operand.node, _IN_MEMORY[node.op]) for operand in node.operands[:count]]
    needed += [(x.node, _IN_MEMORY["cast"]) for x in node.operands if x.dtype is not x.node.dtype]
    return needed if node.base is None else [*needed, (node.base, _IN_MEMORY["base"])]


def cost_of(op: str) -> int:
    return 0 if op in ("copy", "watch") else 1 if op in _CHEAP_OPS else _COSTLY_OP


def _sources(node: Node) -> set[Node]:
    """What excuses a watch does not count, so that watching leaves fusion much as it was."""
    return {view.node for view in node.operands[: 1 if node.op == "watch" else None]}


def _costs(nodes: list[Node], stored: dict[Node, str]) -> dict[Node, int]:
    """Estimate the work for one element of each map, with what would be inlined into it."""
    readers = Counter(each for node in nodes for each in _sources(node))
    costs: dict[Node, int] = {}

    def operand_cost(node: Node, user: Node) -> int:
        if node.op in IMMEDIATES or (user.shape and not node.shape):
            return 0
        if not node.is_map or node in stored or (readers[node] > 1 and costs[node] > _REPEAT_LIMIT):
            return _LOAD_COST
        return costs[node]

    for node in nodes:
        if node.is_map:
            costs[node] = cost_of(node.op) + sum(operand_cost(x, node) for x in _sources(node))
    return costs


def _kernel(root: _Root) -> Kernel:
    node = root.node
    code: list[Instruction] = []
    places: dict[_Term, int] = {}
    # Ordered by use rather than by position in the program, so equal expressions give equal code.
    stack = root.operands[::-1]
    while stack:
        term = stack[-1]
        if missing := [each for each in term.arguments or () if each not in places]:
            stack += missing[::-1]
        elif stack.pop() not in places:
            places[term] = _emit(term, places, code)
    ending = _ending(node, tuple(places[term] for term in root.operands), len(code))
    code += [each._replace(call=node.call) for each in ending]
    return Kernel(root.domain, tuple(code), **({node.op: node} if node.op in DRIVEN else {}))


def _ending(node: Node, results: tuple[int, ...], at: int) -> list[Instruction]:
    """Return what a kernel does with its operands' values. It will start at position ``at``."""
    if node.base is not None:
        op = "store" if node.op == "assign" else "scatter"
        return [Instruction(op, node.operands[0].dtype, results, node.detail, node, node.target)]
    store = Instruction("store", node.dtype, (at,), node=node, access=row_major(node.shape))
    if node.op == "scan":
        kind, dim = node.detail
        rows = row_major((*node.shape[:dim], 1, *node.shape[dim + 1 :]))
        return [Instruction("scan", node.dtype, results, kind, access=rows), store]
    if node.op == "reduce":
        return [Instruction("reduce", node.dtype, results, node.detail, access=store.access), store]
    if node.op in DRIVEN:
        return [Instruction("product", node.dtype), store]
    return [store._replace(arguments=results)]


def _emit(term: _Term, places: dict[_Term, int], code: list[Instruction]) -> int:
    node = term.node
    arguments = tuple(places[each] for each in term.arguments or ())
    if node.op in IMMEDIATES:
        access = term.access if node.op == "iota" else None
        code.append(Instruction(node.op, node.dtype, detail=node.detail, access=access))
    elif term.arguments is None:
        code.append(Instruction("load", term.dtype, node=node, access=term.access))
    elif node.op == "copy":
        return arguments[0]
    elif node.op == "gather":
        code.append(
            Instruction(
                "gather", node.dtype, arguments, None, node.operands[0].node, term.source, node.call
            )
        )
    else:
        code.append(Instruction(node.op, node.dtype, arguments, node.detail, call=node.call))
    return len(code) - 1
