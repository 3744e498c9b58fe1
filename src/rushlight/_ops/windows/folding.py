"""Lay an image's windows out as columns, and add such columns back into an image."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import elementwise, factories
from rushlight._ops.table import op
from rushlight._ops.windows import geometry
from rushlight._ops.windows.geometry import Window, per_dim
from rushlight._ops.windows.pooling import window_of
from rushlight._tensor import tape
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

_KINDS = (dtypes.BOOL, dtypes.FLOAT, dtypes.COMPLEX)


def _rule(input: Layout, *, window: Window, fill: int) -> Signature:
    counts = window.counts("unfold", input.shape[-2:])
    return Signature((*input.shape[:-2], *window.size, *counts), input.dtype, [input.dtype])


@formula(_rule, takes_shape=True)
def _im2col(x: Array, *, window: Window, fill: int, shape: Shape) -> Array:
    taps = geometry.taps_of(x, window, shape[-2:], fill)
    rows = x.ndim - 2
    return prims.permute(taps, (*range(rows), rows + 2, rows + 3, rows, rows + 1))


def _added_up(taps: Tensor, window: Window, image: Shape) -> Tensor:
    """Add [..., *size, *counts] into the image. What falls on padding goes to one spare place."""
    spare, lead = math.prod(image), taps.shape[:-4]
    plane = factories.arange(spare, device=taps.device).view(image)
    places = _im2col(plane, window=window, fill=-1).flatten()
    places = places.where(places >= 0, spare)
    sums = taps.new_zeros((*lead, spare + 1)).index_add(-1, places, taps.flatten(-4))
    return tape.standalone(sums[..., :spare].contiguous().view(*lead, *image))


@op(
    grads={"input": lambda grad, window, input_shape: _added_up(grad, window, input_shape[-2:])},
    history="Im2Col",
)
def _taps(input: Tensor, window: Window) -> Tensor:
    return _im2col(input, window=window, fill=0)


@op(namespace="nn.functional", names=rules.pattern("... _ _", input="... _ _ _"))
def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Turn [batch, channel, height, width] into [batch, channel times taps, windows]."""
    if input.ndim not in (3, 4) or not all(input.shape[-3:]):
        raise RuntimeError(f"unfold: expected a 3-D or 4-D image, not sizes {list(input.shape)}")
    elementwise.check_kind("unfold", input.dtype, _KINDS)
    taps = _taps(input, window_of("unfold", 2, kernel_size, stride, padding, dilation))
    return tape.standalone(taps.flatten(-2).flatten(-4, -2))


@op(namespace="nn.functional", names=rules.pattern("... _ _ _", input="... _ _"))
def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    """Add columns, laid out as by ``unfold``, into an image of ``output_size``."""
    elementwise.check_kind("fold", input.dtype, _KINDS)
    window = window_of("fold", 2, kernel_size, stride, padding, dilation)
    image = per_dim("fold", "output_size", output_size, 2)
    counts, taps = window.counts("fold", image), math.prod(window.size)
    if input.ndim not in (2, 3) or input.shape[-2] % taps or input.shape[-1] != math.prod(counts):
        raise RuntimeError(
            f"fold: sizes {list(input.shape)} must end with a multiple of {taps} taps, "
            f"and then {math.prod(counts)} windows"
        )
    shape = (*input.shape[:-2], input.shape[-2] // taps, *window.size, *counts)
    wide = input.to(dtypes.widened(input.dtype)).reshape(shape)
    return _added_up(wide, window, image).to(input.dtype)
