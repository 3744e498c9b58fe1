"""Turn the primitives of ``_core/vendor.py`` into nodes, with operands as the library wants them.

The library judges a layout by all of its strides, so here dims of size 1 have real ones too.
"""

from __future__ import annotations

from rushlight._compiler.access import Access, Shape
from rushlight._compiler.expressions import Expression
from rushlight._compiler.nodes import IMMEDIATES, Routine, View
from rushlight._compiler.products import before_widening
from rushlight._compiler.symbols import at_most, is_constant, product, same
from rushlight._compiler.views import is_whole, permuted
from rushlight._core import dtypes, prims, vendor
from rushlight._core.shapes import inverse

_ALIGNMENT = 16  # In bytes.


def convolve(
    how: vendor.Convolution, first: Expression, second: Expression, shape: Shape
) -> Expression:
    """Everything has its channels last, which is about twice as fast."""
    builder, order = first.builder, (0, *range(2, len(shape)), 1)
    operands = [_with_channels_last(each, how.dtype, order) for each in (first, second)]
    stored = tuple(shape[dim] for dim in order)
    detail = Routine(how, ((how.dtype, shape, _packed(stored).permuted(inverse(order))),))
    made = builder.add_node("routine", how.dtype, stored, *operands, detail=detail)
    if how.kind != vendor.BY_WEIGHT:
        builder.loose.add(made.view.node)
    return builder.cast(prims.permute(made, inverse(order)), first.view.dtype)


def _packed(shape: Shape) -> Access:
    return Access(tuple(product(shape[dim + 1 :]) for dim in range(len(shape))))


def _with_channels_last(x: Expression, dtype: dtypes.dtype, order: tuple[int, ...]) -> View:
    narrow = before_widening(x.view)
    narrow = narrow if narrow.dtype is dtype else x.builder.cast(x, dtype).view
    view = permuted(narrow, order)
    if view.node.op in IMMEDIATES or not is_whole(view):
        view = x.builder.copy(view)
    return permuted(View(view.node, dtype, view.shape, _packed(view.shape)), inverse(order))


def attend(how: vendor.Attention, *operands: Expression) -> Expression:
    views = [_aligned(each) for each in operands[:5]]
    if how.backward:
        sums = operands[5].view  # The forward pass has left them packed.
        access = Access(_packed(sums.shape).strides, sums.access.offset)
        views.append(View(sums.node, sums.dtype, sums.shape, access))
    half = views[0].dtype
    places, length = vendor.regions(how, views[0].shape, views[2].shape)
    kinds = (half, half, half) if how.backward else (half, dtypes.float32)
    results = tuple((kind, x.shape, Access(x.strides, x.offset)) for kind, x in zip(kinds, places))
    detail = Routine(how, results)
    return operands[0].builder.add_node("routine", half, (length,), *views, detail=detail)


def _aligned(x: Expression) -> View:
    """Each row must be contiguous, start on a boundary, and not be repeated."""
    view, step = x.view, _ALIGNMENT // x.view.dtype.itemsize
    *outer, last = view.access.strides
    moving = [stride for size, stride in zip(view.shape, outer) if not is_constant(size, 1)]
    if not (
        is_constant(last, 1)
        and all(at_most(view.shape[-1], each) for each in moving)
        and all(same(each % step, 0) for each in (*moving, view.access.offset))
    ):
        view = x.builder.copy(view)
    strides = [
        product(view.shape) if is_constant(size, 1) else stride
        for size, stride in zip(view.shape, view.access.strides)
    ]
    return View(view.node, view.dtype, view.shape, Access(tuple(strides), view.access.offset))
