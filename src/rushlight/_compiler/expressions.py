"""The stand-in for arrays: running a formula on these adds its primitives to a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight._compiler.access import Access, Shape, row_major
from rushlight._compiler.nodes import IMMEDIATES, Graph, Node, View
from rushlight._compiler.symbols import Int, all_same, hint, is_constant, product
from rushlight._compiler.views import (
    broadcast_shape,
    canonical,
    dim_order,
    expanded,
    is_whole,
    permuted,
    through,
)
from rushlight._core import dtypes, prims
from rushlight._core.prims import Axes
from rushlight._core.shapes import inverse

_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_SCANS = {"add": "total", "mul": "product", "maximum": "largest", "minimum": "smallest"}
_REDUCTIONS = frozenset(_SCANS.values())


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: self.apply(name, other, self)
    return lambda self, *other: self.apply(name, self, *other)


class Expression(prims.Traced):
    __slots__ = ("builder", "view")

    def __init__(self, builder: Builder, view: View) -> None:
        self.builder, self.view = builder, view

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def ndim(self) -> int:
        return len(self.view.shape)

    def of(self, view: View) -> Expression:
        """Return the stand-in for another view in the same graph."""
        return Expression(self.builder, view)

    def apply(self, name: str, *arguments: Any) -> Any:
        if name in _REDUCTIONS:
            return self.builder.reduce(name, *arguments)
        special = self.builder.rules.get(name) or getattr(self.builder, name, None)
        return special(*arguments) if special else self.builder.elementwise(name, *arguments)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on data; use prims.where")

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __and__, __rand__ = _operator("and"), _operator("and", reflected=True)
    __or__, __ror__ = _operator("or"), _operator("or", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __neg__, __invert__ = _operator("neg"), _operator("not")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")


def _distinct_elements(view: View) -> int:
    return product(hint(size) for size, step in zip(view.shape, view.access.strides) if hint(step))


class Builder:
    """Adds nodes to a graph. A primitive is elementwise unless it has a rule or a method.

    A *loose* node lies in memory in an order that suited the compiler, as a convolution's result
    has its channels last. What is computed from it keeps that order. The copy that puts a call's
    result in the order that the user sees is bypassed by its readers, and so is seldom made.
    """

    def __init__(self, rules: Mapping[str, Callable[..., Expression]]) -> None:
        self.graph, self.rules = Graph(), rules
        self.splits_products = True  # False if a library multiplies, and shares out the work.
        self.watched: dict[Node, Node] = {}  # What later readers use in place of a node.
        self.loose: set[Node] = set()
        self.originals: dict[Node, View] = {}  # Of the copies of loose nodes.
        self.scatters: dict[Node, tuple[View, tuple[Any, ...]]] = {}  # Into what, and how.

    def add_node(
        self, op: str, dtype: dtypes.dtype, shape: Shape, *operands: View, **rest: Any
    ) -> Expression:
        node = self.graph.add(Node(op, dtype, shape, operands, **rest))
        return Expression(self, View(node, dtype, shape, row_major(shape)))

    def immediate(self, op: str, dtype: dtypes.dtype, detail: Any) -> Expression:
        return self.add_node(op, dtype, (), detail=detail)

    def copy(self, view: View) -> View:
        return self.add_node("copy", view.dtype, view.shape, view).view

    def as_node(self, view: View) -> Node:
        """Return a node whose row-major elements are the view's."""
        node = view.node
        same_type = view.dtype is node.dtype or node.op == "input"
        if same_type and node.op not in IMMEDIATES and is_whole(view):
            return node
        copy = self.copy(view).node
        if node in self.loose:
            self.originals[copy] = view
        return copy

    def best_source(self, view: View) -> View:
        """Return where a call should read: past a loose node's copy, and after any watch."""
        original = self.originals.get(view.node)
        if original is not None and original.dtype is view.dtype:
            view = through(original, view.shape, view.access) or view
        return View(self.watched.get(view.node, view.node), view.dtype, view.shape, view.access)

    def in_best_order(self, add: Callable[..., Expression], *operands: View) -> Expression:
        """Call ``add(order, *operands)``, with dims in the order of the largest loose operand."""
        leaders = self.loose and [each for each in operands if each.node in self.loose]
        usual = list(range(len(operands[0].shape)))
        order = dim_order(max(leaders, key=_distinct_elements)) if leaders else usual
        if order == usual:
            return add(order, *operands)
        made = add(order, *(permuted(each, order) for each in operands))
        result = permuted(made.view, inverse(order))
        if dim_order(result) != usual:
            self.loose.add(result.node)
        return made.of(result)

    def add_map(self, op: str, dtype: dtypes.dtype, *operands: View) -> Expression:
        return self.in_best_order(
            lambda _, *xs: self.add_node(op, dtype, xs[0].shape, *xs), *operands
        )

    def assign(
        self, base: Node, dtype: dtypes.dtype, shape: Shape, target: Access, source: View
    ) -> Node:
        # The copy costs nothing once fused, and can be stored if the source overlaps the target.
        written = self.add_node("assign", dtype, shape, self.copy(source), base=base, target=target)
        return written.view.node

    def elementwise(self, op: str, *arguments: Any) -> Expression:
        values = arguments[1:] if op == "where" else arguments
        found = {each.view.dtype for each in values if isinstance(each, Expression)}
        if len(found) != 1:
            raise TypeError(f"the operands of {op} in a formula must have one dtype, not {found}")
        (dtype,) = found
        views = [
            (x if isinstance(x, Expression) else self.immediate("constant", dtype, x)).view
            for x in arguments
        ]
        shape = broadcast_shape(*(view.shape for view in views))
        result = dtypes.bool_ if op in _COMPARISONS else dtype
        return self.add_map(op, result, *(expanded(view, shape) for view in views))

    def dtype_of(self, x: Expression) -> dtypes.dtype:
        return x.view.dtype

    def cast(self, x: Expression, dtype: dtypes.dtype) -> Expression:
        if x.view.dtype is dtype:
            return x
        return self.add_map("cast", dtype, x.view)

    def bits_as(self, x: Expression, dtype: dtypes.dtype) -> Expression:
        return self.add_map("bits_as", dtype, x.view)

    def constant(self, like: Expression, number: float) -> Expression:
        return self.immediate("constant", like.view.dtype, number)

    def size(self, x: Expression, dims: Sequence[int]) -> Expression:
        return self.cast(self.integer(product(x.shape[dim] for dim in dims)), x.view.dtype)

    def integer(self, value: Int) -> Expression:
        return self.immediate("size", dtypes.int64, value)

    def iota(self, like: Expression, shape: Shape, dim: int | None) -> Expression:
        if dim is not None:
            shape = (shape[dim], *[1] * (len(shape) - 1 - dim % len(shape)))
        return self.add_node("iota", dtypes.int64, canonical(shape))

    def reduce(self, kind: str, x: Expression, dims: Sequence[int]) -> Expression:
        """Besides the primitives, ``kind`` may be "short total", which is not carried out wide."""
        reduced = {dim % x.ndim for dim in dims if not is_constant(x.shape[dim], 1)}

        def add(order: Sequence[int], view: View) -> Expression:
            shape = tuple(1 if dim in reduced else x.shape[dim] for dim in order)
            return self.add_node("reduce", view.dtype, shape, view, detail=kind)

        return self.in_best_order(add, x.view) if reduced else x

    def scan(self, x: Expression, combine: str, dim: int) -> Expression:
        if not x.ndim or is_constant(x.shape[dim], 1):
            return x
        detail = _SCANS[combine], dim % x.ndim
        return self.add_node("scan", x.view.dtype, x.shape, x.view, detail=detail)

    def gather(self, x: Expression, axes: Axes, shape: Shape, *indices: Expression) -> Expression:
        shape = canonical(shape)
        access, shift = self._positions(x.view, axes, shape, indices)
        source = View(x.view.node, x.view.dtype, shape, access)
        return self.add_node("gather", source.dtype, shape, source, shift)

    def scatter(
        self, x: Expression, axes: Axes, values: Expression, combine: Any, *indices: Expression
    ) -> Expression:
        whole = View(self.as_node(x.view), x.view.dtype, x.shape, row_major(x.shape))
        result = self._scatter_into(whole, x.shape, axes, values, combine, indices)
        self.scatters[result.view.node] = x.view, (axes, values, combine, indices)
        return result

    def scatter_in_place(self, target: View, source: View, shape: Shape) -> Node | None:
        """If ``source`` is a scatter into ``target``, make that write straight to its node.

        Else the whole view would be copied out and back, to change a few elements of it.
        """
        origin, how = self.scatters.get(source.node, (None, ()))
        if origin is None or origin.node is not target.node or origin.dtype is not target.dtype:
            return None
        if all_same(origin.shape, target.shape) and origin.access.matches(target.access):
            return self._scatter_into(target, shape, *how).view.node if is_whole(source) else None
        return None

    def _scatter_into(
        self, view: View, shape: Shape, axes: Axes, values: Expression, combine: Any, indices: Any
    ) -> Expression:
        target, shift = self._positions(view, axes, values.shape, indices)
        operands = self.copy(values.view), shift
        return self.add_node(
            "scatter", view.dtype, shape, *operands, detail=combine, base=view.node, target=target
        )

    def _positions(
        self, source: View, axes: Axes, shape: Shape, indices: Sequence[Expression]
    ) -> tuple[Access, View]:
        """Split an indexed position into a strided part and a computed one."""
        strides: list[Int] = [0] * len(shape)
        shifts, given = [], iter(indices)
        for axis, size, stride in zip(axes, source.shape, source.access.strides):
            if axis is None:
                shifts.append(self._inside(next(given), size) * self.integer(stride))
            elif not is_constant(shape[axis], 1):
                strides[axis] = strides[axis] + stride
        shift = sum(shifts[1:], shifts[0])
        return Access(tuple(strides), source.access.offset), expanded(shift.view, shape)

    def _inside(self, index: Expression, size: Int) -> Expression:
        """Wrap and clamp, so that a kernel stays in its buffer whatever a check has yet to find."""
        return self.elementwise("wrap_index", index, self.integer(size))

    def require(self, x: Expression, holds: Expression, error: object) -> Expression:
        failed = self.reduce("largest", ~holds, range(holds.ndim))
        self.graph.checks.append(failed.view.node)
        return x

    def watch(
        self, x: Expression, excuses: Sequence[Expression], nan_only: bool, judge: object
    ) -> Expression:
        """Later readers get ``x`` through the watch, so that it runs in whichever kernel has it."""
        order = x.view.access.memory_order()
        views = [permuted(expanded(each.view, x.shape), order) for each in (x, *excuses)]
        old = x.view.node
        node = self.add_node(
            "watch", x.view.dtype, views[0].shape, *views, detail=nan_only
        ).view.node
        self.graph.watches.append(node)
        if (
            old.base is None
            and old.op != "input"
            and old.dtype is node.dtype
            and is_whole(views[0])
        ):
            self.watched[old] = node
            self.loose.update([node] if old in self.loose else ())
        return self.immediate("constant", dtypes.bool_, False)
