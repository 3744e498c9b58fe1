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
from rushlight._compiler.nodes import IMMEDIATES, Graph, Node, View, live_nodes
from rushlight._compiler.symbols import all_same
from rushlight._core import dtypes

MAX_INSTRUCTIONS = 192
_CHEAP_OPS = frozenset(
    {"add", "sub", "mul", "neg", "and", "or", "xor", "not", "eq", "ne", "lt", "le", "gt", "ge"}
    | {"where", "cast", "absolute", "maximum", "minimum", "wrap_index"}
)
# In units of one cheap op.
_LOAD_COST, _COSTLY_OP = 3, 16
_REPEAT_LIMIT, _BROADCAST_LIMIT = 5, 15
MAX_AWAITED = 3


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
    inliner = _Inliner(nodes, {*graph.outputs, *graph.checks})
    for node in reversed(nodes):
        inliner.visit(node)
    return [_kernel(root) for root in reversed(inliner.roots)]


class _Inliner:
    def __init__(self, nodes: list[Node], results: set[Node]) -> None:
        self.results = results
        self.stored = results | {each for node in nodes for each in _needed_in_memory(node)}
        self.costs = _costs(nodes, self.stored)
        self.first_write = {node.base: node for node in reversed(nodes) if node.base is not None}
        self.terms: defaultdict[Node, list[_Term]] = defaultdict(list)
        self.roots: list[_Root] = []

    def visit(self, node: Node) -> None:
        terms = self.terms.pop(node, [])
        if node.op in IMMEDIATES or node.op in ("input", "empty"):
            return
        if node.is_map and node not in self.stored and self._worth_inlining(node, terms):
            accesses = [self._operand_accesses(term) for term in terms]
            if None not in accesses:
                for term, found in zip(terms, accesses):
                    self._inline(term, found or [])
                return
        self._store(node)
        for term in terms if node not in self.results else ():
            term.root.awaited += not term.access.ignored_dims(term.root.domain)

    def _worth_inlining(self, node: Node, terms: list[_Term]) -> bool:
        if any(len(term.root.terms) > MAX_INSTRUCTIONS for term in terms):
            return False
        cost = self.costs[node]
        if cost > _REPEAT_LIMIT and (len(terms) > 1 or terms[0].root.awaited >= MAX_AWAITED):
            return False
        if len(terms) > 1 or not node.shape:
            return True  # Kernels compute what is 0-d once, outside their loops.
        return cost <= _BROADCAST_LIMIT or not terms[0].access.ignored_dims(terms[0].root.domain)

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
        own_domain = node.is_map or node.op == "matmul"
        root = _Root(node, node.shape if own_domain else node.operands[0].shape)
        self.roots.append(root)
        if node.is_map:
            term = _Term(root, node, node.dtype, row_major(node.shape))
            root.terms.append(term)
            root.operands = [term]
            self._inline(term, [operand.access for operand in node.operands])
        elif node.op != "matmul":
            root.operands = [self._term(root, each, each.access) for each in node.operands]


def is_safe_beside(
    write: Node, dtype: dtypes.dtype, read: Access, target: Access | None, domain: Shape
) -> bool:
    """Whether a kernel can load from a buffer while it makes a partial write to it."""
    if write.op != "assign" or target is None or dtype is not write.operands[0].dtype:
        return False
    return read.matches(target) or are_disjoint(read, target, domain)


def _needed_in_memory(node: Node) -> list[Node]:
    count = {"matmul": 2, "gather": 1}.get(node.op, 0)
    needed = [operand.node for operand in node.operands[:count]]
    needed += [each.node for each in node.operands if each.dtype is not each.node.dtype]
    return needed if node.base is None else [*needed, node.base]


def _costs(nodes: list[Node], stored: set[Node]) -> dict[Node, int]:
    """Estimate the work for one element of each map, with what would be inlined into it."""
    readers = Counter(each for node in nodes for each in {view.node for view in node.operands})
    costs: dict[Node, int] = {}

    def operand_cost(node: Node, user: Node) -> int:
        if node.op in IMMEDIATES or (user.shape and not node.shape):
            return 0
        if not node.is_map or node in stored or (readers[node] > 1 and costs[node] > _REPEAT_LIMIT):
            return _LOAD_COST
        return costs[node]

    for node in nodes:
        if node.is_map:
            own = 0 if node.op == "copy" else 1 if node.op in _CHEAP_OPS else _COSTLY_OP
            costs[node] = own + sum(
                operand_cost(x, node) for x in {view.node for view in node.operands}
            )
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
    results = tuple(places[term] for term in root.operands)
    if node.base is not None:
        op = "store" if node.op == "assign" else "scatter"
        code.append(
            Instruction(op, node.operands[0].dtype, results, node.detail, node, node.target)
        )
        return Kernel(root.domain, tuple(code))
    own = row_major(node.shape)
    if node.op == "scan":
        kind, dim = node.detail
        rows = row_major((*node.shape[:dim], 1, *node.shape[dim + 1 :]))
        code.append(Instruction("scan", node.dtype, results, kind, access=rows))
        results = (len(code) - 1,)
    elif not node.is_map:
        access = own if node.op == "reduce" else None
        op = "reduce" if node.op == "reduce" else "product"
        code.append(Instruction(op, node.dtype, results, node.detail, access=access))
        results = (len(code) - 1,)
    code.append(Instruction("store", node.dtype, results, node=node, access=own))
    return Kernel(root.domain, tuple(code), node if node.op == "matmul" else None)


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
            Instruction("gather", node.dtype, arguments, None, node.operands[0].node, term.source)
        )
    else:
        code.append(Instruction(node.op, node.dtype, arguments))
    return len(code) - 1
