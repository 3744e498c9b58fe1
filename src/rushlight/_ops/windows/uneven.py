"""Pooling over windows that are not evenly spaced, and unpooling. These work through indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import factories, sampling
from rushlight._ops.channel_order import laid_out_like
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._ops.windows import pooling
from rushlight._ops.windows.geometry import Window, named, per_dim
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor


def _target_sizes(name: str, input: Tensor, wanted: Any, rank: int) -> Shape:
    """None keeps a dim's size."""
    if input.ndim - rank not in (1, 2) or not all(input.shape[-rank:]):
        raise RuntimeError(
            f"{name}: expected {rank + 1} or {rank + 2} dims, with an image that is not empty, "
            f"but got sizes {list(input.shape)}"
        )
    sizes = tuple(wanted) if isinstance(wanted, Sequence) else (wanted,) * rank
    if len(sizes) != rank or any(size is not None and size < 0 for size in sizes):
        raise RuntimeError(f"{name}: output_size must be {rank} sizes, not {wanted}")
    if not input.is_floating_point():
        raise NotImplementedError(f"{name} is not implemented for {input.dtype}")
    pairs = zip(sizes, input.shape[-rank:])
    return tuple(old if new is None else operator.index(new) for new, old in pairs)


def _even_window(input: Tensor, sizes: Shape) -> Window | None:
    pairs = list(zip(input.shape[-len(sizes) :], sizes))
    if not input.numel() or any(not new or old % new for old, new in pairs):
        return None
    size = tuple(old // new for old, new in pairs)
    return Window(size, size, (0,) * len(size), (1,) * len(size))


def _bins(like: Tensor, length: int, count: int) -> tuple[Tensor, Tensor]:
    """Return [count, longest] places from each bin's start, and [count, 1] ends."""
    numbers, parts = factories.arange(count, device=like.device).unsqueeze(1), max(count, 1)
    longest = min(length, -(-length // parts) + 1)
    places = numbers * length // parts + factories.arange(longest, device=like.device)
    return places, ((numbers + 1) * length + parts - 1) // parts


def _laid_out(input: Tensor, result: Tensor, rank: int) -> Tensor:
    return laid_out_like(input, result) if input.ndim == rank + 2 else result


def _adaptive_averages(name: str, input: Tensor, sizes: Shape) -> Tensor:
    dims = range(input.ndim - len(sizes), input.ndim)
    if math.prod(sizes) == 1:
        return input.mean(tuple(dims), True)
    if window := _even_window(input, sizes):
        return pooling.avg_pool(name, input, window, False, True)
    result = input.to(dtypes.widened(input.dtype))
    for dim, count in zip(dims, sizes):  # A box's mean is a mean of means.
        places, ends = _bins(input, input.shape[dim], count)
        inside = (places < ends).view(*places.shape, *[1] * (input.ndim - dim - 1))
        taps = result.index_select(dim, places.minimum(ends - 1).flatten())
        sums = taps.unflatten(dim, places.shape).where(inside, 0).sum(dim + 1)
        result = sums / inside.sum(1)
    return _laid_out(input, result.to(input.dtype), len(sizes))


def _maxima_at(input: Tensor, places: list[Tensor]) -> tuple[Tensor, Tensor]:
    """``places`` has [..., windows, taps] for each spatial dim."""
    rank, lead = len(places), input.shape[: -len(places)]
    flat: Any = 0
    for dim, each in enumerate(places):
        spread = [1] * (2 * rank)
        spread[dim], spread[rank + dim] = each.shape[-2:]
        flat = flat * input.shape[dim - rank] + each.reshape(*each.shape[:-2], *spread)
    sizes = flat.shape[-2 * rank : -rank]
    flat = flat.flatten(-rank).flatten(-rank - 1, -2)
    flat, image = flat.expand(*lead, -1, -1), input.flatten(-rank)
    taps = image.detach().gather(-1, flat.flatten(-2)).view(flat.shape)
    first_largest = flat.gather(-1, taps.argmax(-1, True)).squeeze(-1)
    last_nan = flat.where(taps.isnan(), -1).amax(-1)
    indices = last_nan.where(last_nan >= 0, first_largest)
    values = image.gather(-1, indices)
    return tape.standalone(values.view(*lead, *sizes)), indices.view(*lead, *sizes)


def _adaptive_maxima(name: str, input: Tensor, sizes: Shape, with_indices: bool) -> Any:
    if window := _even_window(input, sizes):
        return pooling.max_pool(name, input, window, False, with_indices)
    bins = [_bins(input, *pair) for pair in zip(input.shape[-len(sizes) :], sizes)]
    found = _maxima_at(input, [places.minimum(ends - 1) for places, ends in bins])
    values = _laid_out(input, found[0], len(sizes))
    return (values, _laid_out(input, found[1], len(sizes))) if with_indices else values


def _fractional_places(samples: Tensor, length: int, size: int, count: int) -> Tensor:
    numbers = factories.arange(count, device=samples.device)
    pace = samples.new_full((), length - size) / max(count - 1, 1)
    starts = ((numbers + samples) * pace).long() - (samples * pace).long()
    starts = starts.where(numbers < count - 1, length - size)
    return starts.unsqueeze(-1) + factories.arange(size, device=samples.device)


def _fractional_maxima(
    name: str, input: Tensor, size: Shape, counts: Any, ratio: Any, samples: Tensor | None
) -> tuple[Tensor, Tensor]:
    rank = len(size)
    pooling.check_image(name, input, rank)
    image = input.shape[-rank:]
    if counts is None:
        if ratio is None:
            raise ValueError(f"{name}: give an output_size or an output_ratio")
        ratios = ratio if isinstance(ratio, Sequence) else (ratio,) * rank
        counts = [int(length * each) for length, each in zip(image, ratios, strict=True)]
    counts = per_dim(name, "output_size", counts, rank)
    if min(size + counts) < 1 or any(n + k - 1 > old for n, k, old in zip(counts, size, image)):
        raise RuntimeError(f"{name}: {counts} windows of {size} do not fit in {list(image)}")
    wanted = (math.prod(input.shape[: -rank - 1]), input.shape[-rank - 1], rank)
    if samples is None:
        samples = sampling.rand(wanted, dtype=input.dtype, device=input.device)
    if samples.shape[1:] != wanted[1:] or len(samples) < wanted[0]:
        raise RuntimeError(f"{name}: _random_samples must have sizes {list(wanted)}")
    samples = samples.detach()[: wanted[0]].reshape(*input.shape[:-rank], rank)
    each_dim = samples.split(1, -1)[:: -1 if rank == 2 else 1]  # In 2-D, the width's comes first.
    return _maxima_at(input, list(map(_fractional_places, each_dim, image, size, counts)))


def _unpooled_sizes(name: str, input: Tensor, window: Window, wanted: Any) -> Shape:
    rank = window.rank
    parts = zip(input.shape[-rank:], window.stride, window.size, window.padding)
    usual = tuple((count - 1) * step + size - 2 * pad for count, step, size, pad in parts)
    if wanted is None:
        return usual
    sizes = tuple(wanted[2:] if len(wanted) == rank + 2 else wanted)
    if len(sizes) != rank or any(abs(a - b) >= n for a, b, n in zip(sizes, usual, window.stride)):
        raise ValueError(f"{name}: output_size {list(wanted)} is a stride or more from {usual}")
    return sizes


def _declare(rank: int) -> None:
    avg_name, max_name = f"adaptive_avg_pool{rank}d", f"adaptive_max_pool{rank}d"
    unpool_name, precision = f"max_unpool{rank}d", FLOAT32 if rank == 3 else ""

    @op(forms=FUNCTIONAL | FUNCTION * (rank == 1), autocast=precision, names=rules.keep)
    @named(avg_name)
    def averages(input: Tensor, output_size: Any) -> Tensor:
        """Cut the image into ``output_size`` bins, which may overlap, and return their means."""
        sizes = _target_sizes(avg_name, input, output_size, rank)
        return _adaptive_averages(avg_name, input, sizes)

    @op(namespace="nn.functional", autocast=precision, names=rules.keep)
    @named(max_name)
    def maxima(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """Cut the image into ``output_size`` bins, which may overlap, and return their maxima."""
        sizes = _target_sizes(max_name, input, output_size, rank)
        return _adaptive_maxima(max_name, input, sizes, return_indices)

    @op(forms=FUNCTIONAL, autocast=precision, names=rules.keep)
    @named(f"{max_name}_with_indices")
    def with_indices(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """Return each bin's largest element, and its place in the flattened image."""
        return maxima(input, output_size, True)

    @op(forms=FUNCTIONAL, autocast=FLOAT32, names=rules.unify)
    @named(unpool_name)
    def unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        output_size: Any = None,
    ) -> Tensor:
        """Put maxima back at their indices, among zeros."""
        pooling.check_image(unpool_name, input, rank)
        if indices.shape != input.shape or indices.dtype is not dtypes.int64:
            raise RuntimeError(f"{unpool_name}: indices must be int64 {list(input.shape)}")
        window = pooling.window_of(unpool_name, rank, kernel_size, stride, padding, 1)
        lead, sizes = input.shape[:-rank], _unpooled_sizes(unpool_name, input, window, output_size)
        zeros = input.new_zeros((*lead, *sizes)).flatten(-rank)
        flat = zeros.scatter(-1, indices.flatten(-rank), input.flatten(-rank))
        return tape.standalone(flat.view(*lead, *sizes))


def _declare_fractional(rank: int, suffix: str) -> None:
    name = f"fractional_max_pool{rank}d{suffix}"

    @op(forms=FUNCTIONAL, autocast=FLOAT32, names=rules.keep)
    @named(name)
    def maxima(
        input: Tensor,
        kernel_size: Any,
        output_size: Any = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Return the maxima of windows that are spread over the image in random steps."""
        size = per_dim(name, "kernel_size", kernel_size, rank)
        found = _fractional_maxima(name, input, size, output_size, output_ratio, _random_samples)
        return found if return_indices or suffix else found[0]


@op(forms=FUNCTION, names=rules.keep)
def adaptive_max_pool1d(input: Tensor, output_size: Any) -> tuple[Tensor, Tensor]:
    """Return each bin's largest element, and its place."""
    name = "adaptive_max_pool1d"
    return _adaptive_maxima(name, input, _target_sizes(name, input, output_size, 1), True)


for _rank in (1, 2, 3):
    _declare(_rank)
for _rank in (2, 3):
    _declare_fractional(_rank, "")
    _declare_fractional(_rank, "_with_indices")
