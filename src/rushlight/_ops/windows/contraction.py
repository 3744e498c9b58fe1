"""Convolution and its two adjoints, each as products over windows that are never copied out.

The three are linear in each operand and are one another's derivatives, so every order works.
"""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any, NamedTuple

from rushlight._core import prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._core.vendor import BY_INPUT, BY_WEIGHT, FORWARD
from rushlight._ops.table import op
from rushlight._ops.windows import by_library, geometry
from rushlight._ops.windows.geometry import Window, interleaved, seen, stored
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

_WIDE_PRODUCT = 16


def _rule(*operands: Any, window: Window, groups: int, shape: Shape, library: Any) -> Signature:
    first: Layout = operands[0]
    last = any(geometry.has_channels_last(each, window.rank) for each in operands[:2])
    casts = [first.dtype] * len(operands)
    options = {"window": window, "groups": groups, "library": library}
    return geometry.image_signature(shape, first.dtype, casts, last, **options)


def _split(x: Array, dim: int, groups: int) -> Array:
    return prims.reshape(x, (*x.shape[:dim], groups, x.shape[dim] // groups, *x.shape[dim + 1 :]))


def _with_bias(image: Array, bias: Array) -> Array:
    if bias is None:
        return image
    return image + prims.reshape(bias, (bias.shape[0], *[1] * (image.ndim - 2)))


def _by_position(windows: Array, rank: int) -> Array:
    """Turn [batch, group, channel, *counts, *taps] into [group, batch, *counts, channel, *taps]."""
    return prims.permute(windows, (1, 0, *range(3, 3 + rank), 2, *range(3 + rank, windows.ndim)))


def _grouped_windows(x: Array, window: Window, groups: int, counts: Shape) -> Array:
    return geometry.slid(_split(geometry.padded(x, window, counts, 0), 1, groups), window, counts)


@formula(_rule, takes_shape=True)
def _convolution(
    x: Array,
    weight: Array,
    bias: Array,
    *,
    window: Window,
    groups: int,
    shape: Shape,
    last: bool,
    library: Any,
) -> Array:
    shape, rank = seen(shape, last), window.rank
    if (image := by_library.convolve(library, x, weight, shape)) is not None:
        return stored(_with_bias(image, bias), last)
    windows = _by_position(_grouped_windows(x, window, groups, shape[2:]), rank)
    filters = prims.permute(_split(weight, 0, groups), (0, *range(2, 3 + rank), 1))
    sums = prims.contract(windows, filters, True)
    image = prims.reshape(prims.permute(sums, (1, 0, 2 + rank, *range(2, 2 + rank))), shape)
    return stored(_with_bias(image, bias), last)


@formula(_rule, takes_shape=True)
def _convolution_by_weight(
    x: Array, y: Array, *, window: Window, groups: int, shape: Shape, last: bool, library: Any
) -> Array:
    if (filters := by_library.convolve(library, x, y, seen(shape, last))) is not None:
        return stored(filters, last)
    rank = window.rank
    counts, taps = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
    windows = _grouped_windows(x, window, groups, y.shape[2:])
    left = prims.permute(windows, (1, 2, *taps, 0, *counts))
    sums = prims.contract(left, prims.permute(_split(y, 1, groups), (1, 0, *counts, 2)), False)
    filters = prims.permute(sums, (0, 2 + rank, *range(1, 2 + rank)))
    return stored(prims.reshape(filters, seen(shape, last)), last)


class _Phases(NamedTuple):
    """Neighbouring places within a block that the same elements of the other image reach."""

    first: int
    length: int
    taps: int
    first_tap: int
    shift: int  # That first tap comes from the element this far past the block's number.


def _phases(size: int, stride: int, skipped: int) -> list[_Phases]:
    """A block's first place lies ``skipped`` past the start of a window."""

    def reach(place: int) -> tuple[int, int]:
        shift, first_tap = divmod(place + skipped, stride)
        return len(range(first_tap, size, stride)), shift

    runs = [(key, list(places)) for key, places in itertools.groupby(range(stride), reach)]
    return [
        _Phases(places[0], len(places), taps, (places[0] + skipped) % stride, shift)
        for (taps, shift), places in runs
        if taps
    ]


def _without_dilated_strides(y: Array, window: Window) -> tuple[Array, Window]:
    """Where a dim has both, its phases are irregular: put zeros between the elements instead."""
    spaces = [step if gap > 1 else 1 for step, gap in zip(window.stride, window.dilation)]
    if max(spaces) == 1:
        return y, window
    lead, image = y.shape[:2], y.shape[2:]
    apart = prims.reshape(y, (*lead, *interleaved(image, [1] * len(image))))
    spaced = geometry.framed(apart, [0] * 2 * len(image), interleaved(image, spaces), 0)
    y = prims.reshape(spaced, (*lead, *(size * space for size, space in zip(image, spaces))))
    return y, window._replace(stride=tuple(s // space for s, space in zip(window.stride, spaces)))


def _phase_filters(weight: Array, phases: tuple[_Phases, ...], strides: Shape) -> Array:
    """From [group, out, in, *size] pick [group, out, *taps reversed, places times in]."""
    rank, (groups, outputs, inputs) = len(phases), weight.shape[:3]
    taps, places = [each.taps for each in phases], [each.length for each in phases]
    shape = (groups, outputs, *taps, *places, inputs)
    indices = [
        (each.taps - 1 - prims.iota(weight, shape, 2 + dim)) * stride
        + (prims.iota(weight, shape, 2 + rank + dim) + each.first_tap)
        for dim, (each, stride) in enumerate(zip(phases, strides))
    ]
    picked = prims.gather(weight, (0, 1, len(shape) - 1, *[None] * rank), shape, *indices)
    return prims.reshape(picked, (groups, outputs, *taps, math.prod(places) * inputs))


def _reaches(window: Window) -> list[int]:
    """Return how many earlier windows overlap a block."""
    return [(span - 1) // step for span, step in zip(window.spans, window.stride)]


def _phase_sums(
    y: Array, weight: Array, window: Window, counts: list[int], phases: tuple[_Phases, ...]
) -> Array:
    """Return [batch, block, place, block, place ..., group, channel] for some of the places."""
    rank, taps = window.rank, [each.taps for each in phases]
    sizes = [count + (n - 1) * gap for count, n, gap in zip(counts, taps, window.dilation)]
    ends = [reach + count + x.shift for reach, count, x in zip(_reaches(window), counts, phases)]
    starts = [end - size for end, size in zip(ends, sizes)]
    reached = prims.crop(y, (0, 0, 0, *starts), (*y.shape[:3], *sizes))
    windows = _by_position(prims.windows(reached, counts, [1] * rank, taps, window.dilation), rank)
    sums = prims.contract(windows, _phase_filters(weight, phases, window.stride), True)
    sums = prims.reshape(sums, (*sums.shape[:-1], *(x.length for x in phases), weight.shape[2]))
    order = interleaved(range(2, 2 + rank), range(2 + rank, 2 + 2 * rank))
    return prims.permute(sums, (1, *order, 0, sums.ndim - 1))


@formula(_rule, takes_shape=True)
def _convolution_transposed(
    y: Array,
    weight: Array,
    bias: Array,
    *,
    window: Window,
    groups: int,
    shape: Shape,
    last: bool,
    library: Any,
) -> Array:
    """Each place within a stride is an ordinary convolution by the taps that reach it."""
    if (found := by_library.convolve(library, y, weight, seen(shape, last))) is not None:
        return stored(_with_bias(found, bias), last)
    (batch, channels, *image), rank = seen(shape, last), window.rank
    y, window = _without_dilated_strides(y, window)
    # Blocks that start where windows do have fewer kinds of places, and so make wider products.
    # But they overhang the image, which wastes work.
    is_wide = weight.shape[1] >= _WIDE_PRODUCT
    skipped = [pad % step * is_wide for pad, step in zip(window.padding, window.stride)]
    window = window._replace(padding=tuple(map(operator.sub, window.padding, skipped)))
    firsts, counts = geometry.blocks(window, tuple(image))
    reaches = _reaches(window)
    sizes = [count + reach + bool(skip) for count, reach, skip in zip(counts, reaches, skipped)]
    y = geometry.framed(y, list(map(operator.sub, reaches, firsts)), sizes, 0)
    y, weight = _split(y, 1, groups), _split(weight, 0, groups)
    whole = (batch, *interleaved(counts, window.stride), groups, weight.shape[2])
    is_covered = all(map(operator.ge, window.size, window.stride))
    result = prims.blank(y, whole) if is_covered else prims.filled(y, whole, 0)
    for phases in itertools.product(*map(_phases, window.size, window.stride, skipped)):
        sums = _phase_sums(y, weight, window, counts, phases)
        start = (0, *interleaved([0] * rank, [each.first for each in phases]), 0, 0)
        is_whole = all(x.length == step for x, step in zip(phases, window.stride))
        result = sums if is_whole else prims.place(result, sums, start)
    lengths = [count * step for count, step in zip(counts, window.stride)]
    result = prims.reshape(result, (batch, *lengths, channels))
    result = prims.permute(result, (0, rank + 1, *range(1, rank + 1)))
    return stored(_with_bias(geometry.from_blocks(result, window, tuple(image)), bias), last)


def _over_all_but_channels(grad: Tensor) -> Tensor:
    return grad.sum((0, *range(2, grad.ndim)))


def _spread_by(
    grad: Tensor, weight: Tensor, window: Window, groups: int, input_shape: Shape
) -> Tensor:
    return _spread(grad, weight, None, window, groups, input_shape)


def _convolved_by(
    grad: Tensor, weight: Tensor, window: Window, groups: int, input_shape: Shape
) -> Tensor:
    return _convolve(grad, weight, None, window, groups, input_shape)


def _input_with_grad(
    grad: Tensor, input: Tensor, window: Window, groups: int, weight_shape: Shape
) -> Tensor:
    return _correlate(input, grad, window, groups, weight_shape)


def _grad_with_input(
    grad: Tensor, input: Tensor, window: Window, groups: int, weight_shape: Shape
) -> Tensor:
    return _correlate(grad, input, window, groups, weight_shape)


@op(
    grads={"input": _spread_by, "weight": _input_with_grad, "bias": _over_all_but_channels},
    history="Convolution",
)
def _convolve(
    input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int, shape: Shape
) -> Tensor:
    library = by_library.choose(FORWARD, input, window, groups, input._layout.shape, shape)
    return _convolution(
        input, weight, bias, window=window, groups=groups, shape=shape, library=library
    )


@op(
    grads={"input": _convolved_by, "weight": _grad_with_input, "bias": _over_all_but_channels},
    history="Convolution",
)
def _spread(
    input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int, shape: Shape
) -> Tensor:
    library = by_library.choose(BY_INPUT, input, window, groups, shape, input._layout.shape)
    return _convolution_transposed(
        input, weight, bias, window=window, groups=groups, shape=shape, library=library
    )


@op(
    grads={
        "input": lambda grad, output, window, groups, input_shape: _spread(
            output, grad, None, window, groups, input_shape
        ),
        "output": lambda grad, input, window, groups, output_shape: _convolve(
            input, grad, None, window, groups, output_shape
        ),
    },
    history="ConvolutionBackward",
)
def _correlate(input: Tensor, output: Tensor, window: Window, groups: int, shape: Shape) -> Tensor:
    shapes = input._layout.shape, output._layout.shape
    library = by_library.choose(BY_WEIGHT, input, window, groups, *shapes)
    return _convolution_by_weight(
        input, output, window=window, groups=groups, shape=shape, library=library
    )


# Each takes the shape of its result, and trusts its arguments.
convolve, spread, correlate = _convolve, _spread, _correlate
