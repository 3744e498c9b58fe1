"""The stand-in for arrays: running a formula on these adds its primitives to a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._compiler.access import Access, Shape, row_major
from rushlight._compiler.nodes import IMMEDIATES, Graph, Node, View
from rushlight._compiler.symbols import Int, all_same, is_constant, product, same
from rushlight._core import dtypes, prims
from rushlight._core.prims import Axes

FEW_ROWS = 4
_SLAB_ROWS = 128
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_REDUCTIONS = frozenset({"total", "product", "largest", "smallest"})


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

    def apply(self, name: str, *arguments: Any) -> Any:
        if name in _REDUCTIONS:
            return self.builder.reduce(name, *arguments)
        special = getattr(self.builder, name, None)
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


def broadcast_shape(*shapes: Shape) -> Shape:
    """The calls were checked when they were recorded, so any size but 1 will do."""
    result: list[Int] = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if not is_constant(size, 1):
                result[dim] = size
    return tuple(result)


def expanded(view: View, shape: Shape) -> View:
    added = (0,) * (len(shape) - len(view.shape))
    return View(
        view.node, view.dtype, shape, Access(added + view.access.strides, view.access.offset)
    )


def permuted(view: View, order: Sequence[int]) -> View:
    shape = tuple(view.shape[dim] for dim in order)
    return View(view.node, view.dtype, shape, view.access.permuted(order))


def is_whole(view: View) -> bool:
    """Whether the view shows all of its node's bytes, in order."""
    nbytes = product(view.shape) * view.dtype.itemsize
    return view.access.matches(row_major(view.shape)) and same(nbytes, view.node.nbytes)


def _streams_better_in_slabs(a: View, b: View) -> bool:
    """Whether a few rows meet a large row-major matrix of weights.

    That is bound by memory. Threads that shared out its columns would each read short pieces of
    every row, which is a third slower than reading whole rows.
    """
    return (
        len(a.shape) == 2
        and b.node.op == "input"
        and b.access.strides[1] == 1
        and a.shape[0] <= FEW_ROWS
        and product(b.shape) >= 2**18
        and b.shape[0] >= 2 * _SLAB_ROWS
        and b.shape[0] % _SLAB_ROWS == 0
    )


class Builder:
    """Adds nodes to a graph. A primitive that is not elementwise has a method of its name."""

    def __init__(self) -> None:
        self.graph = Graph()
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
        return self.copy(view).node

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
        return self.add_node(op, result, shape, *(expanded(view, shape) for view in views))

    def dtype_of(self, x: Expression) -> dtypes.dtype:
        return x.view.dtype

    def cast(self, x: Expression, dtype: dtypes.dtype) -> Expression:
        if x.view.dtype is dtype:
            return x
        return self.add_node("cast", dtype, x.shape, x.view)

    def bits_as(self, x: Expression, dtype: dtypes.dtype) -> Expression:
        return self.add_node("bits_as", dtype, x.shape, x.view)

    def constant(self, like: Expression, number: float) -> Expression:
        return self.immediate("constant", like.view.dtype, number)

    def size(self, x: Expression, dims: Sequence[int]) -> Expression:
        return self.cast(self.integer(product(x.shape[dim] for dim in dims)), x.view.dtype)

    def integer(self, value: Int) -> Expression:
        return self.immediate("size", dtypes.int64, value)

    def iota(self, like: Expression, shape: Shape, dim: int | None) -> Expression:
        if dim is not None:
            shape = (shape[dim], *[1] * (len(shape) - 1 - dim % len(shape)))
        return self.add_node("iota", dtypes.int64, tuple(shape))

    def permute(self, x: Expression, order: Sequence[int]) -> Expression:
        return Expression(self, permuted(x.view, order))

    def reduce(self, kind: str, x: Expression, dims: Sequence[int]) -> Expression:
        reduced = {dim % x.ndim for dim in dims if not is_constant(x.shape[dim], 1)}
        if not reduced:
            return x
        shape = tuple(1 if dim in reduced else size for dim, size in enumerate(x.shape))
        return self.add_node("reduce", x.view.dtype, shape, x.view, detail=kind)

    def matmul(self, left: Expression, right: Expression) -> Expression:
        batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
        a, b = (expanded(each.view, batch + each.shape[-2:]) for each in (left, right))
        shape = (*batch, a.shape[-2], b.shape[-1])
        # These choices change the order of additions, so they are guarded both ways.
        if shape[-2] > FEW_ROWS and shape[-1] <= FEW_ROWS:
            # Back ends are built for few rows, so turn few columns into that.
            swap = (*range(len(batch)), len(batch) + 1, len(batch))
            operands = (Expression(self, permuted(view, swap)) for view in (b, a))
            return self.permute(self.matmul(*operands), swap)
        if a.dtype.is_floating_point and _streams_better_in_slabs(a, b):
            return self._in_slabs(a, b)
        if a.dtype.is_floating_point:
            return self.add_node("matmul", a.dtype, shape, a, b)
        # Integers are rare enough to be multiplied and summed by ordinary kernels.
        terms = self._with_unit_dim(a, len(shape)) * self._with_unit_dim(b, len(batch))
        return self._reshaped(self.reduce("total", terms, (-2,)), shape)

    def _in_slabs(self, a: View, b: View) -> Expression:
        """Multiply by slabs of the right operand's rows, and add up the results."""
        (rows, depth), columns = a.shape, b.shape[1]
        slabs = depth // _SLAB_ROWS
        left, right = (
            View(
                x.node,
                x.dtype,
                shape,
                Access((step * _SLAB_ROWS, *x.access.strides), x.access.offset),
            )
            for x, shape, step in (
                (a, (slabs, rows, _SLAB_ROWS), a.access.strides[1]),
                (b, (slabs, _SLAB_ROWS, columns), b.access.strides[0]),
            )
        )
        parts = self.add_node("matmul", a.dtype, (slabs, rows, columns), left, right)
        return self._reshaped(self.reduce("total", parts, (0,)), (rows, columns))

    def _reshaped(self, x: Expression, shape: Shape) -> Expression:
        return Expression(self, View(self.as_node(x.view), x.view.dtype, shape, row_major(shape)))

    def _with_unit_dim(self, view: View, dim: int) -> Expression:
        shape, strides = list(view.shape), list(view.access.strides)
        shape.insert(dim, 1)
        strides.insert(dim, 0)
        access = Access(tuple(strides), view.access.offset)
        return Expression(self, View(view.node, view.dtype, tuple(shape), access))

    def concatenate(self, dim: int, *parts: Expression) -> Expression:
        if len(parts) == 1:
            return parts[0]
        dtype, sizes = parts[0].view.dtype, list(parts[0].shape)
        sizes[dim] = sum(part.shape[dim] for part in parts)
        whole = self.add_node("empty", dtype, tuple(sizes)).view
        node, start = whole.node, 0
        for part in parts:
            pairs = zip(part.shape, whole.access.strides)
            strides = tuple(0 if is_constant(size, 1) else step for size, step in pairs)
            target = Access(strides, start * whole.access.strides[dim])
            node = self.assign(node, dtype, whole.shape, target, part.view)
            start = start + part.shape[dim]
        return Expression(self, View(node, dtype, whole.shape, whole.access))

    def gather(self, x: Expression, axes: Axes, shape: Shape, *indices: Expression) -> Expression:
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
