"""Ops that move elements between channels and places, and the order of channels in memory."""

from __future__ import annotations

import operator

from rushlight._core import formats
from rushlight._names import rules
from rushlight._ops.table import FUNCTION, FUNCTIONAL, op
from rushlight._ops.windows.geometry import has_channels_last
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_CHANNELS_LAST = {4: formats.channels_last, 5: formats.channels_last_3d}


def is_channels_last(image: Tensor) -> bool:
    """Tell whether a batch of images lies in memory with its channels innermost."""
    layout = image._layout
    return layout.rank in _CHANNELS_LAST and has_channels_last(layout, layout.rank - 2)


def laid_out_like(image: Tensor, result: Tensor) -> Tensor:
    """Put the channels of ``result`` last in memory if those of ``image`` are."""
    if not is_channels_last(image):
        return result
    return result.contiguous(memory_format=_CHANNELS_LAST[image.ndim])


def in_standard_order(image: Tensor) -> Tensor:
    """Return the image with no gaps, and with its channels last or else contiguous."""
    last = _CHANNELS_LAST.get(image._layout.rank)
    if image._layout.contiguous or (last and image.is_contiguous(last)):
        return image
    return image.contiguous(memory_format=last) if is_channels_last(image) else image.contiguous()


def _regrouped(input: Tensor, moved: Tensor, shape: tuple[int, ...]) -> Tensor:
    copy = moved.clone(memory_format=formats.contiguous_format)
    return laid_out_like(input, standalone(copy.view(shape)))


def _factor(name: str, input: Tensor, factor: int) -> int:
    if input.ndim < 3:
        raise RuntimeError(f"{name}: the input needs 3 or more dims, but has {input.ndim}")
    if operator.index(factor) < 1:
        raise RuntimeError(f"{name}: expected a positive number, not {factor}")
    return operator.index(factor)


@op(forms=FUNCTION | FUNCTIONAL, names=rules.keep)
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Turn each run of ``upscale_factor ** 2`` channels into a square of pixels."""
    side = _factor("pixel_shuffle", input, upscale_factor)
    *batch, channels, height, width = input.shape
    kept, rest = divmod(channels, side * side)
    if rest:
        raise RuntimeError(f"pixel_shuffle: {side} squared does not divide {channels} channels")
    moved = input.unflatten(-3, (kept, side, side)).movedim((-4, -3), (-3, -1))
    return _regrouped(input, moved, (*batch, kept, height * side, width * side))


@op(forms=FUNCTION | FUNCTIONAL, names=rules.keep)
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Turn each square of pixels into a run of channels, undoing ``pixel_shuffle``."""
    side = _factor("pixel_unshuffle", input, downscale_factor)
    *batch, channels, height, width = input.shape
    if height % side or width % side:
        raise RuntimeError(
            f"pixel_unshuffle: {side} does not divide the sizes {height} and {width}"
        )
    rows, columns = height // side, width // side
    moved = input.view(*batch, channels, rows, side, columns, side).movedim((-3, -1), (-4, -3))
    return _regrouped(input, moved, (*batch, channels * side * side, rows, columns))


@op(forms=FUNCTION | FUNCTIONAL, aliases=["native_channel_shuffle"], names=rules.keep)
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Split dim 1 into ``groups`` runs, and take one channel from each in turn."""
    groups = _factor("channel_shuffle", input, groups)
    each, rest = divmod(input.shape[1], groups)
    if rest:
        raise RuntimeError(f"channel_shuffle: {groups} does not divide {input.shape[1]} channels")
    return _regrouped(input, input.unflatten(1, (groups, each)).transpose(1, 2), input.shape)
