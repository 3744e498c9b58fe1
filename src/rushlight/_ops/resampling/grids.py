"""Read images at given points, where -1 and 1 are the edges, and make grids of such points."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from rushlight._core import dtypes, errors, prims
from rushlight._core.prims import Array
from rushlight._core.shapes import integers
from rushlight._names import layer_rules
from rushlight._ops.comparison import where
from rushlight._ops.copies import cat, stack
from rushlight._ops.elementwise import FLOATS, check_kind, no_slope, pointwise, widened
from rushlight._ops.factories import arange, linspace
from rushlight._ops.gathering import take_at
from rushlight._ops.resampling.filters import cubic_weights
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

# In the order of the numbers that the top-level forms take.
_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


def _aligns(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        message = f"{name}: align_corners defaults to False; code from before 2019 expects True"
        errors.warn(message)
    return bool(align_corners)


@pointwise(FLOATS, grads={"points": no_slope})
def _whole_weight(points: Array) -> Array:
    """Return ones, through which the grid gets a gradient of zero."""
    return prims.where(points == 0, prims.constant(points, 1), 1)


def _brought_inside(points: Tensor, size: int, padding: str, aligned: bool) -> Tensor:
    """Move positions beyond an edge to the pixel that the padding repeats there."""
    if padding == "zeros":
        return points
    edge, span = (0.0, size - 1) if aligned else (-0.5, size)
    if padding == "reflection" and span:
        cycle = (points - edge).abs().fmod(2 * span)
        points = where(cycle < span, cycle, 2 * span - cycle) + edge
    # Not clamp, which would pass a gradient at the edge itself, and keep a NaN.
    return where(points > 0, where(points < size - 1, points, size - 1), 0)


def _neighbours(
    points: Tensor, size: int, mode: str, padding: str, aligned: bool
) -> tuple[Tensor, Tensor]:
    """Return the places to read along one dim, and their weights, as ``(batch, taps, points)``."""
    points = (points + 1) * ((size - 1) / 2) if aligned else (points + 1) * (size / 2) - 0.5
    if mode != "bicubic":
        points = _brought_inside(points, size, padding, aligned)
    if mode == "nearest":
        return points.detach().round(), _whole_weight(points)
    below = points.detach().floor()
    past = points - below
    if mode == "bilinear":
        steps = arange(2, device=points.device).unsqueeze(1)
        return below + steps, where(steps == 0, 1 - past, past)
    places = below + arange(-1, 3, device=points.device).unsqueeze(1)
    return _brought_inside(places, size, padding, aligned), cat(cubic_weights(past), 1)


def _check_grid(input: Tensor, grid: Tensor, mode: str) -> None:
    count = input.ndim - 2
    if (
        count not in (2, 3)
        or grid.ndim != input.ndim
        or grid.shape[:: count + 1] != (len(input), count)
    ):
        raise RuntimeError(
            "grid_sample: needs an input (batch, channels, [depth,] height, width) and a grid "
            f"(batch, ..., 2 or 3) of as many dims, not {list(input.shape)} and {list(grid.shape)}"
        )
    if 0 in input.shape[2:]:
        raise RuntimeError(f"grid_sample: an input of sizes {list(input.shape)} has no pixels")
    if mode == "bicubic" and count != 2:
        raise RuntimeError("grid_sample: mode 'bicubic' needs an input of 4 dims")
    check_kind("grid_sample", input.dtype, (dtypes.FLOAT,))
    if grid.dtype is not input.dtype:
        raise RuntimeError(f"grid_sample: the grid is {grid.dtype}, but the input is {input.dtype}")


@op(forms=FUNCTIONAL, autocast=FLOAT32, names=layer_rules.grid_sample)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read each image at its grid's points, which are ``(x, y)`` or ``(x, y, z)``.

    ``align_corners`` puts -1 and 1 at the centres of the outermost pixels, not at their edges.
    """
    for name, given, known in (("mode", mode, _MODES), ("padding_mode", padding_mode, _PADDINGS)):
        if given not in known:
            raise ValueError(f"grid_sample: {name} is one of {known}, not {given!r}")
    aligned = _aligns("grid_sample", align_corners)
    _check_grid(input, grid, mode)
    (batch, channels, *sizes), count = input.shape, math.prod(grid.shape[1:-1])
    points = widened(grid).reshape(batch, 1, count, len(sizes))
    places, weights, inside = [], [], []
    for dim, size in enumerate(sizes):
        place, weight = _neighbours(points[..., -1 - dim], size, mode, padding_mode, aligned)
        # Each dim's taps get an axis of their own, so that broadcasting forms every corner.
        taps = [place.shape[1] if axis == dim else 1 for axis in range(len(sizes))]
        place = place.view(batch, 1, *taps, count)
        weights.append(weight.view(place.shape))
        inside.append((place >= 0) & (place < size))
        places.append(where(inside[-1], place, 0).long())
    shape = (batch, channels, *[max(taps)] * len(sizes), count)
    corners = take_at(widened(input), places, (0, 1, *[None] * len(sizes)), shape)
    corners = where(functools.reduce(operator.and_, inside), corners, 0)
    result = (corners * functools.reduce(operator.mul, weights)).sum(tuple(range(2, input.ndim)))
    return standalone(result.to(input.dtype).view(batch, channels, *grid.shape[1:-1]))


@op(forms=FUNCTION, autocast=FLOAT32, names=layer_rules.grid_sample)
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """Return ``nn.functional.grid_sample``, with the modes given by number."""
    if interpolation_mode not in (0, 1, 2) or padding_mode not in (0, 1, 2):
        raise RuntimeError(f"grid_sampler: the modes count from 0 in {_MODES} and {_PADDINGS}")
    modes = _MODES[interpolation_mode], _PADDINGS[padding_mode]
    return grid_sample(input, grid, *modes, bool(align_corners))


@op(forms=FUNCTION, autocast=FLOAT32, names=layer_rules.grid_sample)
def grid_sampler_2d(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """Return ``grid_sampler`` of images."""
    if input.ndim != 4:
        raise RuntimeError(f"grid_sampler_2d: the input needs 4 dims, but has {input.ndim}")
    return grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)


@op(forms=FUNCTION, autocast=FLOAT32, names=layer_rules.grid_sample)
def grid_sampler_3d(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """Return ``grid_sampler`` of volumes."""
    if input.ndim != 5:
        raise RuntimeError(f"grid_sampler_3d: the input needs 5 dims, but has {input.ndim}")
    return grid_sampler(input, grid, interpolation_mode, padding_mode, align_corners)


def _pixel_centres(like: Tensor, size: int, aligned: bool) -> Tensor:
    if size == 1:
        return like.new_zeros(1)
    centres = linspace(-1, 1, size, dtype=like.dtype, device=like.device)
    return centres if aligned else (centres * (size - 1) / size).to(like.dtype)


@op(forms=FUNCTIONAL, names=layer_rules.affine_grid)
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Return where each matrix in ``theta`` sends the pixels of images of sizes ``size``."""
    aligned = _aligns("affine_grid", align_corners)
    if not theta.is_floating_point():
        raise ValueError(f"affine_grid: theta must be floating point, not {theta.dtype}")
    return affine_grid_generator(theta, size, aligned)


@op(forms=FUNCTION, names=layer_rules.affine_grid)
def affine_grid_generator(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    """Return ``nn.functional.affine_grid``, in any dtype."""
    aligned, shape = bool(align_corners), integers(size)
    count = len(shape) - 2
    if count not in (2, 3):
        raise NotImplementedError(f"affine_grid: size needs 4 or 5 entries, but is {list(shape)}")
    if theta.shape[1:] != (count, count + 1) or min(shape) < 1:
        raise ValueError(
            f"affine_grid: needs a theta of sizes (batch, {count}, {count + 1}) and a positive "
            f"size, not {list(theta.shape)} and {list(shape)}"
        )
    if len(theta) != shape[0]:
        raise RuntimeError(f"affine_grid: {len(theta)} matrices for a batch of {shape[0]}")
    columns = [
        _pixel_centres(theta, length, aligned).view([length] + [1] * later).expand(shape[2:])
        for later, length in enumerate(reversed(shape[2:]))
    ]
    points = stack([*columns, theta.new_ones(shape[2:])], -1).view(-1, count + 1)
    return standalone((points @ theta.mT).view(shape[0], *shape[2:], count))
