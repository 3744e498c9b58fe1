"""Other ways to look at a node's elements. None of these adds to the graph."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._compiler.access import Access, Shape, restate, row_major
from rushlight._compiler.nodes import View
from rushlight._compiler.symbols import Int, hint, is_constant, product, same


def canonical(shape: Sequence[Int]) -> Shape:
    """Make a constant of each computed size that comes to 1, as accesses require."""
    return tuple(1 if size == 1 else size for size in shape)


def restrided(view: View, shape: Sequence[Int], strides: Sequence[Int], shift: Int = 0) -> View:
    sizes = canonical(shape)
    steps = tuple(0 if is_constant(size, 1) else step for size, step in zip(sizes, strides))
    return View(view.node, view.dtype, sizes, Access(steps, view.access.offset + shift))


def broadcast_shape(*shapes: Shape) -> Shape:
    """The calls were checked when they were recorded, so any size but 1 will do."""
    ranked = [shape for shape in shapes if shape] or [()]
    if all(shape is ranked[0] for shape in ranked):
        return ranked[0]
    result: list[Int] = [1] * max(map(len, shapes))
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if not is_constant(size, 1):
                result[dim] = size
    return tuple(result)


def expanded(view: View, shape: Shape) -> View:
    if shape is view.shape:
        return view
    added = (0,) * (len(shape) - len(view.shape))
    return View(
        view.node, view.dtype, shape, Access(added + view.access.strides, view.access.offset)
    )


def permuted(view: View, order: Sequence[int]) -> View:
    shape = tuple(view.shape[dim] for dim in order)
    return View(view.node, view.dtype, shape, view.access.permuted(order))


def cropped(view: View, start: Sequence[Int], shape: Sequence[Int]) -> View:
    strides = view.access.strides
    return restrided(view, shape, strides, sum(at * step for at, step in zip(start, strides)))


def with_unit_dims(view: View, dim: int, count: int = 1) -> View:
    shape, strides = list(view.shape), list(view.access.strides)
    shape[dim:dim], strides[dim:dim] = [1] * count, [0] * count
    return View(view.node, view.dtype, tuple(shape), Access(tuple(strides), view.access.offset))


def through(view: View, shape: Shape, access: Access) -> View | None:
    """Apply to ``view`` an access that is meant for a row-major copy of it, if strides can."""
    found = restate(view.access, view.shape, access, shape)
    return found and View(view.node, view.dtype, shape, found)


def is_whole(view: View) -> bool:
    """Whether the view shows all of its node's bytes, in order."""
    nbytes = product(view.shape) * view.dtype.itemsize
    return view.access.matches(row_major(view.shape)) and same(nbytes, view.node.nbytes)


def dim_order(view: View) -> list[int]:
    """Return the dims as they lie in memory. One with no stride stays behind its neighbour."""
    strides = [hint(step) for step in view.access.strides]
    keys, latest = [], max(strides, default=0)
    for stride in strides:
        latest = stride or latest
        keys.append(-latest)
    return sorted(range(len(keys)), key=keys.__getitem__)
