"""Convolutions of one to three dims as users call them: arguments, checks and result sizes."""

from __future__ import annotations

import functools
from typing import Any

from rushlight._core.layout import Layout
from rushlight._core.shapes import Shape
from rushlight._names import layer_rules, rules
from rushlight._ops import elementwise
from rushlight._ops.table import FUNCTION, FUNCTIONAL, LOWER, op
from rushlight._ops.windows import contraction
from rushlight._ops.windows.geometry import Window, named, per_dim
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor


def _check_operands(
    name: str, input: Layout, weight: Layout, bias: Layout | None, groups: int, transposed: bool
) -> int:
    """Return the number of output channels."""
    elementwise.check_kind(name, input.dtype, elementwise.NUMBERS.accepts)
    for label, each in (("weight", weight), ("bias", bias)):
        if each is not None and each.dtype is not input.dtype:
            raise RuntimeError(f"{name}: the {label} is {each.dtype}, but the input {input.dtype}")
    if groups < 1 or weight.shape[0] < groups or weight.shape[0] % groups:
        raise RuntimeError(
            f"{name}: {groups} groups do not divide a weight of sizes {list(weight.shape)}"
        )
    inputs, outputs = weight.shape[1] * groups, weight.shape[0]
    if transposed:
        inputs, outputs = outputs, inputs
    if input.shape[1] != inputs:
        raise RuntimeError(
            f"{name}: with groups={groups} and a weight of sizes {list(weight.shape)}, expected "
            f"input{list(input.shape)} to have {inputs} channels, but got {input.shape[1]}"
        )
    if bias is not None and bias.shape != (outputs,):
        raise RuntimeError(f"{name}: the bias must have sizes [{outputs}], not {list(bias.shape)}")
    if input.shape[0] and inputs and not input.numel:
        raise RuntimeError(f"{name}: only the batch and channels may be empty: {list(input.shape)}")
    return outputs if inputs else 0


def _transposed_sizes(name: str, window: Window, image: Shape, extra: Shape) -> Shape:
    limits = map(max, window.stride, window.dilation)
    if any(not 0 <= each < limit for each, limit in zip(extra, limits)):
        raise RuntimeError(
            f"{name}: output_padding {list(extra)} must be from 0 to below the stride or dilation"
        )
    parts = zip(image, window.stride, window.padding, window.spans, extra)
    sizes = tuple((n - 1) * step - 2 * pad + span + more for n, step, pad, span, more in parts)
    if min(sizes) < 1:
        raise RuntimeError(f"{name}: the result would have sizes {list(sizes)}")
    return sizes


@functools.lru_cache(maxsize=1024)
def _geometry(
    name: str,
    layouts: tuple[Layout, Layout, Layout | None],
    stride: Shape,
    padding: Shape | str,
    dilation: Shape,
    groups: int,
    extra: Shape | None,
) -> tuple[Window, Shape]:
    """Return the window and the result's shape. ``extra`` is a transposed one's output padding."""
    (batch, _, *image), size = layouts[0].shape, layouts[1].shape[2:]
    window = Window(
        size, stride, (0,) * len(size) if isinstance(padding, str) else padding, dilation
    )
    window.check(name)
    channels = _check_operands(name, *layouts, groups, extra is not None)
    if extra is not None:
        return window, (batch, channels, *_transposed_sizes(name, window, tuple(image), extra))
    if padding == "same":
        if max(stride) > 1:
            raise RuntimeError(f"{name}: padding='same' needs a stride of 1, not {list(stride)}")
        halves = tuple((span - 1) // 2 for span in window.spans)
        return window._replace(padding=halves), (batch, channels, *image)
    if isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"{name}: padding is 'same', 'valid' or numbers, not {padding!r}")
    return window, (batch, channels, *window.counts(name, tuple(image)))


def _apply(
    name: str,
    rank: int,
    operands: tuple[Tensor, Tensor, Tensor | None],
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    output_padding: Any = None,
) -> Tensor:
    input, weight, bias = operands
    if input._layout.rank - rank not in (1, 2) or weight._layout.rank != rank + 2 or rank < 1:
        raise RuntimeError(
            f"{name}: expected an input of {rank + 1} or {rank + 2} dims and a weight of "
            f"{rank + 2}, got sizes {list(input.shape)} and {list(weight.shape)}"
        )
    batched = input if input._layout.rank == rank + 2 else input.unsqueeze(0)
    transposed = output_padding is not None
    if transposed or not isinstance(padding, str):
        padding = per_dim(name, "padding", padding, rank)
    window, shape = _geometry(
        name,
        (batched._layout, weight._layout, None if bias is None else bias._layout),
        per_dim(name, "stride", stride, rank),
        padding,
        per_dim(name, "dilation", dilation, rank),
        *per_dim(name, "groups", groups, 1),
        per_dim(name, "output_padding", output_padding, rank) if transposed else None,
    )
    run = contraction.spread if transposed else contraction.convolve
    result = run(batched, weight, bias, window, groups, shape)
    return result if batched is input else tape.standalone(result.squeeze(0))


def gradient(
    by: str,
    rank: int,
    input: Tensor,
    weight: Tensor,
    grad: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    """Return a convolution's gradient by its "input" or "weight", whose elements are not read."""
    name = f"conv{rank}d_{by}"
    if input.ndim != rank + 2 or weight.ndim != rank + 2:
        raise RuntimeError(
            f"{name}: expected an input and a weight of {rank + 2} dims, "
            f"got sizes {list(input.shape)} and {list(weight.shape)}"
        )
    window, shape = _geometry(
        name,
        (input._layout, weight._layout, None),
        per_dim(name, "stride", stride, rank),
        per_dim(name, "padding", padding, rank),
        per_dim(name, "dilation", dilation, rank),
        *per_dim(name, "groups", groups, 1),
        None,
    )
    if grad.shape != shape:
        raise RuntimeError(f"{name}: grad_output must be {list(shape)}, not {list(grad.shape)}")
    if by == "input":
        return contraction.spread(grad, weight, None, window, groups, input._layout.shape)
    return contraction.correlate(input, grad, window, groups, weight._layout.shape)


def _declare(rank: int) -> None:
    name, transposed_name = f"conv{rank}d", f"conv_transpose{rank}d"

    @op(forms=FUNCTION | FUNCTIONAL, autocast=LOWER, names=layer_rules.convolution)
    @named(name)
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slide filters, [out, in / groups, *size], over the input and sum their products."""
        return _apply(name, rank, (input, weight, bias), stride, padding, dilation, groups)

    @op(forms=FUNCTION | FUNCTIONAL, autocast=LOWER, names=layer_rules.transposed_convolution)
    @named(transposed_name)
    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
    ) -> Tensor:
        """Add up copies of filters, [in, out / groups, *size], each scaled by an input element."""
        operands, extra = (input, weight, bias), output_padding or 0
        return _apply(transposed_name, rank, operands, stride, padding, dilation, groups, extra)


for _rank in (1, 2, 3):
    _declare(_rank)


@op(forms=FUNCTION, names=layer_rules.convolution)
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    """Convolve a batch, or do the transpose, over as many dims as the weight implies."""
    extra = (output_padding or 0) if transposed else None
    operands = (input, weight, bias)
    return _apply("convolution", input.ndim - 2, operands, stride, padding, dilation, groups, extra)


@op(
    forms=FUNCTION | FUNCTIONAL,
    autocast=LOWER,
    names=rules.pattern("t b o", input="t b i", weight="_ i o", bias="o"),
)
def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """Convolve [time, batch, channel] over time, by a weight of [size, in, out]."""
    operands = (input.permute(1, 2, 0), weight.permute(2, 1, 0), bias)
    result = _apply("conv_tbc", 1, operands, 1, pad, 1, 1).permute(2, 0, 1)
    return tape.standalone(result.contiguous())
