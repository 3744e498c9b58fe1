"""Turn the attention primitives into nodes."""

from __future__ import annotations

from rushlight._compiler.access import Access
from rushlight._compiler.expressions import Expression
from rushlight._compiler.nodes import Attention, View
from rushlight._compiler.symbols import is_constant
from rushlight._core import attention
from rushlight._core.attention import Options


def attend(options: Options, scale: Expression, *operands: Expression | None) -> Expression:
    return _add(options, scale, operands, backward=False)


def attend_backward(
    options: Options, scale: Expression, *operands: Expression | None
) -> Expression:
    return _add(options, scale, operands, backward=True)


def _add(
    options: Options, scale: Expression, operands: tuple[Expression | None, ...], backward: bool
) -> Expression:
    *matrices, mask = operands
    builder = scale.builder
    views = [_with_contiguous_rows(each) for each in matrices if each is not None]
    places, length = attention.regions(views[0].shape, views[2].shape, options, backward)
    results = tuple(Access(each.strides, each.offset) for each in places)
    detail = Attention(backward, options.causal, mask is not None, results, options.parts)
    views = [builder.copy(scale.view), *views, *([] if mask is None else [mask.view])]
    return builder.add_node("attention", views[0].dtype, (length,), *views, detail=detail)


def _with_contiguous_rows(x: Expression) -> View:
    is_contiguous = is_constant(x.view.access.strides[-1], 1) or is_constant(x.shape[-1], 1)
    return x.view if is_contiguous else x.builder.copy(x.view)
