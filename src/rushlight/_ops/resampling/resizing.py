"""Resize images one dim at a time. A resize is linear, so its derivative is another of its kind."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, errors, formats, prims, shapes
from rushlight._core.forks import cached_attribute
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops.channel_order import is_channels_last
from rushlight._ops.elementwise import UnsupportedDtypeError, widened
from rushlight._ops.gathering import all_but, take_at
from rushlight._ops.resampling import filters
from rushlight._ops.resampling.filters import Resize
from rushlight._ops.table import FLOAT32, FUNCTIONAL, functionals, op
from rushlight._tensor import host
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

Sizes = int | Sequence[int] | None
Factors = float | Sequence[float] | None
# For each mode: its filter, and how many dims it can resize.
_MODES = {
    "nearest": ("nearest", (1, 2, 3)),
    "nearest-exact": ("nearest-exact", (1, 2, 3)),
    "area": ("area", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
    "lanczos": ("lanczos", (2,)),
}
_UNWEIGHTED = ("nearest", "nearest-exact", "area")
_SMALL_OUTLINE = 128  # Up to this height plus width, PyTorch finds nearest pixels differently.


class _Taps:
    """A table from ``filters``, as tensors."""

    def __init__(self, table: filters.Table, inputs: int, device: devices.device) -> None:
        self._table, self._inputs = table, inputs
        self.places, self.weights = (host.adopt(each.copy(), device) for each in table)
        self.only_copies = len(table[0]) == 1 and bool((table[1] == 1).all())

    @cached_attribute
    def transposed(self) -> _Taps:
        table = filters.transposed(*self._table, self._inputs)
        return _Taps(table, self.places.shape[1], self.places.device)


@functools.lru_cache(maxsize=128)
def _taps(resize: Resize, device: devices.device) -> _Taps:
    return _Taps(filters.table(resize), resize.inputs, device)


@functools.lru_cache(maxsize=128)
def _byte_taps(resize: Resize, device: devices.device) -> tuple[_Taps, int]:
    places, weights = filters.table(resize)
    weights, bits = filters.fixed_point(places, weights)
    return _Taps((places, weights), resize.inputs, device), bits


def _weigh_rule(input: Layout, places: Layout, weights: Layout, *, dim: int) -> Signature:
    taps, outputs = places.shape
    shape = (*input.shape[:dim], outputs, *input.shape[dim + 1 :])
    sizes = (taps, *(outputs if axis == dim else 1 for axis in range(input.rank)))
    spread = places.restride(sizes, shapes.contiguous_strides(sizes))
    dtype = input.dtype if input.dtype.is_floating_point else weights.dtype
    return Signature(
        (1, *shape),
        dtype,
        [dtype, dtypes.int64, dtype],
        operands=[input, spread, weights.restride(spread.shape, spread.strides)],
        seen_as=(shape, shapes.contiguous_strides(shape)),
    )


@formula(_weigh_rule, takes_shape=True)
def _weigh(input: Array, places: Array, weights: Array, *, dim: int, shape: Shape) -> Array:
    axes = tuple(None if axis == dim else axis + 1 for axis in range(input.ndim))
    picked = prims.gather(input, axes, (places.shape[0], *shape[1:]), prims.maximum(places, 0))
    return prims.total(prims.where(places >= 0, picked * weights, 0), (0,))


def _resampled_grad(grad: Tensor, taps: _Taps, dim: int) -> Tensor:
    return _resampled(grad, taps.transposed, dim)


@op(grads={"input": _resampled_grad}, history="Upsample")
def _resampled(input: Tensor, taps: _Taps, dim: int) -> Tensor:
    if not taps.only_copies:
        return _weigh(input, taps.places, taps.weights, dim=dim)
    shape = (*input.shape[:dim], taps.places.shape[1], *input.shape[dim + 1 :])
    axes = all_but(dim, input.ndim)
    places = taps.places.view(shape[dim : dim + 1] + (1,) * (input.ndim - dim - 1))
    return take_at(input, [places], axes, shape)


def _resized_dim(input: Tensor, resize: Resize, dim: int) -> Tensor:
    in_bytes = input.dtype is dtypes.uint8
    if resize.filter in _UNWEIGHTED:
        return _resampled(input, _taps(resize, input.device), dim)
    if resize.inputs == resize.outputs and (
        resize.filter == "linear" or resize.antialias or in_bytes
    ):
        return input
    if not in_bytes:
        return _resampled(input, _taps(resize, input.device), dim)
    taps, bits = _byte_taps(resize, input.device)
    return ((_resampled(input, taps, dim) + 2 ** (bits - 1)) >> bits).clamp(0, 255).byte()


def _resized(input: Tensor, resizes: list[Resize]) -> Tensor:
    rank = input.ndim
    order = (0, *range(2, rank), 1) if is_channels_last(input) else tuple(range(rank))
    result = widened(input).permute(order)
    for dim in reversed(range(2, rank)):
        result = _resized_dim(result, resizes[dim - 2], order.index(dim))
    if result._storage is input._storage:
        result = result.clone(memory_format=formats.contiguous_format)
    return standalone(result.to(input.dtype).permute(shapes.inverse(order)))


def _as_for_small_images(resize: Resize) -> Resize:
    """Positions are then single precision, and a size that is kept or doubled is so exactly."""
    exact = resize.filter == "nearest" and resize.outputs in (resize.inputs, 2 * resize.inputs)
    factor = None if exact else resize.factor
    return dataclasses.replace(resize, factor=factor, precision=np.float32)


def _for_each_dim(name: str, given: Any, count: int) -> Sequence[Any]:
    if not isinstance(given, (list, tuple)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"interpolate: {name} {given} must have an entry for each of {count} dims")
    return given


def _new_sizes(
    old: Shape, size: Sizes, scale_factor: Factors, recompute: bool | None
) -> tuple[Shape, Sequence[float | None]]:
    """Return the sizes, and the factors that set the spacing of outputs where the sizes do not."""
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give one of size and scale_factor")
    unused = [None] * len(old)
    if size is not None:
        if recompute:
            raise ValueError("interpolate: recompute_scale_factor needs a scale_factor, not a size")
        return tuple(map(operator.index, _for_each_dim("size", size, len(old)))), unused
    factors = [float(each) for each in _for_each_dim("scale_factor", scale_factor, len(old))]
    sizes = tuple(math.floor(length * factor) for length, factor in zip(old, factors))
    return sizes, unused if recompute else factors


def _check_mode(mode: str, count: int, align_corners: bool | None, antialias: bool) -> None:
    if mode in _UNWEIGHTED and align_corners is not None:
        raise ValueError(f"interpolate: mode {mode!r} takes no align_corners")
    if antialias and (mode not in ("bilinear", "bicubic", "lanczos") or count != 2):
        raise ValueError("interpolate: antialias needs 4 dims, and bilinear, bicubic or lanczos")
    if mode not in _MODES:
        raise NotImplementedError(f"interpolate: mode is one of {list(_MODES)}, not {mode!r}")
    if count not in _MODES[mode][1]:
        ranks = " or ".join(str(each + 2) for each in _MODES[mode][1])
        raise NotImplementedError(f"interpolate: mode {mode!r} needs an input of {ranks} dims")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias, and takes no align_corners")


@op(forms=FUNCTIONAL, gpu_autocast=FLOAT32, names=rules.keep)
def interpolate(
    input: Tensor,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dims after ``(batch, channels)``, to ``size`` or by ``scale_factor``.

    ``align_corners`` matches the centres of the outermost pixels, rather than their outer edges.
    """
    old, dtype = input._layout.shape[2:], input._layout.dtype
    new, factors = _new_sizes(old, size, scale_factor, recompute_scale_factor)
    _check_mode(mode, len(old), align_corners, antialias)
    if mode == "area":
        return functionals[f"adaptive_avg_pool{len(old)}d"](input, new)
    takes_bytes = mode in _UNWEIGHTED or len(old) == 2
    if not (dtype.is_floating_point or (dtype is dtypes.uint8 and takes_bytes)):
        raise UnsupportedDtypeError(f"interpolate: mode {mode!r} is not implemented for {dtype}")
    if min(input.shape[1], *old, *new) < 1:
        raise RuntimeError(
            f"interpolate: cannot resize {list(input.shape)} to {list(new)}: "
            "only the batch may be empty"
        )
    is_double = dtype is dtypes.float64 or (dtype is dtypes.uint8 and mode not in _UNWEIGHTED)
    how = _MODES[mode][0], bool(align_corners), bool(antialias)
    resizes = [
        Resize(*each, *how, np.float64 if is_double else np.float32)
        for each in zip(old, new, factors)
    ]
    if mode in _UNWEIGHTED and len(new) == 2 and sum(new) <= _SMALL_OUTLINE:
        resizes = [_as_for_small_images(each) for each in resizes]
    return _resized(input, resizes)


def _warn_of_old_name(name: str) -> None:
    errors.warn(f"{name} is deprecated; use interpolate")


@op(forms=FUNCTIONAL, names=rules.keep)
def upsample(
    input: Tensor,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An old name for ``interpolate``."""
    _warn_of_old_name("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


@op(forms=FUNCTIONAL, names=rules.keep)
def upsample_nearest(input: Tensor, size: Sizes = None, scale_factor: Factors = None) -> Tensor:
    """An old name for ``interpolate`` in its nearest mode."""
    _warn_of_old_name("upsample_nearest")
    return interpolate(input, size, scale_factor)


@op(forms=FUNCTIONAL, names=rules.keep)
def upsample_bilinear(input: Tensor, size: Sizes = None, scale_factor: Factors = None) -> Tensor:
    """An old name for ``interpolate`` in its bilinear mode, with ``align_corners``."""
    _warn_of_old_name("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", True)
