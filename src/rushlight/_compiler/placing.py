"""The primitives that only rearrange elements: views, and writes into part of a value."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._compiler import views
from rushlight._compiler.access import Shape, row_major
from rushlight._compiler.expressions import Expression
from rushlight._compiler.nodes import View
from rushlight._compiler.symbols import Int, all_same, hint, is_constant, product
from rushlight._core.shapes import inverse

_LINE_ELEMENTS, _LARGE_IMAGE = 16, 2**18


def permute(x: Expression, order: Sequence[int]) -> Expression:
    return x.of(views.permuted(x.view, order))


def reshape(x: Expression, shape: Shape) -> Expression:
    shape = views.canonical(shape)
    moving = [pair for pair in zip(x.shape, x.view.access.strides) if not is_constant(pair[0], 1)]
    wanted = [size for size in shape if not is_constant(size, 1)]
    if all_same([size for size, _ in moving], wanted):  # Only dims of size 1 come and go.
        strides = (stride for _, stride in moving)
        steps = [0 if is_constant(size, 1) else next(strides) for size in shape]
        return x.of(views.restrided(x.view, shape, steps))
    found = views.through(x.view, shape, row_major(shape))
    return x.of(found or View(x.builder.as_node(x.view), x.view.dtype, shape, row_major(shape)))


def expand(x: Expression, shape: Shape) -> Expression:
    return x.of(views.expanded(x.view, views.canonical(shape)))


def crop(x: Expression, start: Shape, shape: Shape) -> Expression:
    return x.of(views.cropped(x.view, start, shape))


def windows(x: Expression, counts: Shape, steps: Shape, size: Shape, gaps: Shape) -> Expression:
    first = x.ndim - len(counts)
    outer, inner = x.view.access.strides[:first], x.view.access.strides[first:]
    strides = [stride * times for stride, times in zip(inner * 2, (*steps, *gaps))]
    if views.dim_order(x.view) != list(range(x.ndim)):
        x.builder.loose.add(x.view.node)
    return x.of(views.restrided(x.view, (*x.shape[:first], *counts, *size), (*outer, *strides)))


def filled(like: Expression, shape: Shape, number: float) -> Expression:
    order, stored = _stored_like(like, shape)
    whole = like.builder.copy(views.expanded(like.builder.constant(like, number).view, stored))
    return permute(like.of(whole), inverse(order))


def blank(like: Expression, shape: Shape) -> Expression:
    order, stored = _stored_like(like, shape)
    return permute(like.builder.add_node("empty", like.view.dtype, stored), inverse(order))


def _stored_like(like: Expression, shape: Shape) -> tuple[Sequence[int], Shape]:
    order = views.dim_order(like.view) if like.ndim == len(shape) else range(len(shape))
    return order, views.canonical([shape[dim] for dim in order])


def padded(x: Expression, start: Shape, shape: Shape, number: float) -> Expression:
    """A large image has only its borders filled, if those are whole cache lines."""
    inner = views.dim_order(x.view)[-1]
    has_long_runs = hint(shape[inner]) == hint(x.shape[inner]) >= _LINE_ELEMENTS
    if not has_long_runs or hint(product(shape)) < _LARGE_IMAGE:
        return place(filled(x, shape, number), x, start)
    result = blank(x, shape)
    for dim, (before, length, whole) in enumerate(zip(start, x.shape, shape)):
        for first, size in ((0, before), (before + length, whole - before - length)):
            if size != 0:
                border = filled(x, (*x.shape[:dim], size, *shape[dim + 1 :]), number)
                result = place(result, border, (*start[:dim], first, *[0] * (x.ndim - dim - 1)))
    return place(result, x, start)


def place(base: Expression, x: Expression, start: Shape) -> Expression:
    order, builder = views.dim_order(base.view), base.builder
    stored = views.permuted(base.view, order)
    whole = View(builder.as_node(stored), stored.dtype, stored.shape, row_major(stored.shape))
    result = _written(base.of(whole), views.permuted(x.view, order), [start[dim] for dim in order])
    if x.view.node in builder.loose:
        builder.loose.add(result.view.node)
    return permute(result, inverse(order))


def _written(whole: Expression, source: View, start: Sequence[Int]) -> Expression:
    old = whole.view
    target = views.cropped(old, start, source.shape).access
    node = whole.builder.assign(old.node, old.dtype, old.shape, target, source)
    return whole.of(View(node, old.dtype, old.shape, old.access))


def concatenate(dim: int, *parts: Expression) -> Expression:
    if len(parts) == 1:
        return parts[0]
    builder, dim = parts[0].builder, dim % parts[0].ndim

    def join(order: Sequence[int], *sources: View) -> Expression:
        at, sizes = order.index(dim), list(sources[0].shape)
        sizes[at] = sum(each.shape[at] for each in sources)
        result = builder.add_node("empty", sources[0].dtype, tuple(sizes))
        start: list[Int] = [0] * len(sizes)
        for source in sources:
            result = _written(result, source, start)
            start[at] = start[at] + source.shape[at]
        return result

    return builder.in_best_order(join, *(part.view for part in parts))
