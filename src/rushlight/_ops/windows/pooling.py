"""Maxima and averages over windows that are evenly spaced.

Gradients gather from the windows that cover each element, rather than scatter from each window, so
that they are vectorized, threaded and fused like any other reduction.
"""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.table import FLOAT32, FUNCTION, FUNCTIONAL, op
from rushlight._ops.windows import geometry
from rushlight._ops.windows.geometry import (
    Window,
    interleaved,
    named,
    per_dim,
    seen,
    stored,
    taps_of,
)
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor


def _rule(first: Layout, other: Any = None, *, shape: Shape, **options: Any) -> Signature:
    last = geometry.has_channels_last(first, options["window"].rank)
    casts = [first.dtype, other.dtype if isinstance(other, Layout) else dtypes.int64]
    return geometry.image_signature(shape, first.dtype, casts, last, **options)


def _last_dims(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))


def _lowest(x: Array) -> float:
    dtype = prims.dtype_of(x)
    return -math.inf if dtype.is_floating_point else dtypes.iinfo(dtype).min


@formula(_rule, takes_shape=True)
def _max_pool(x: Array, _: None, *, window: Window, shape: Shape, last: bool) -> Array:
    shape = seen(shape, last)
    taps = taps_of(x, window, shape[-window.rank :], _lowest(x))
    return stored(prims.reshape(prims.largest(taps, _last_dims(window.rank)), shape), last)


def _indices_rule(input: Layout, *, window: Window, shape: Shape, wide: bool) -> Signature:
    # Narrow positions fill vectors as floats do.
    fits = math.prod(input.shape[-window.rank :]) < 2**30
    kind = dtypes.int32 if fits else dtypes.int64
    last = geometry.has_channels_last(input, window.rank)
    result = dtypes.int64 if wide else kind
    return geometry.image_signature(shape, result, [input.dtype], last, window=window, kind=kind)


@formula(_indices_rule, takes_shape=True)
def _max_pool_indices(
    x: Array, *, window: Window, kind: dtypes.dtype, shape: Shape, last: bool
) -> Array:
    """Of equal maxima the first is chosen, and of NaNs the last."""
    shape, dims, nowhere = seen(shape, last), _last_dims(window.rank), dtypes.iinfo(kind).max
    taps = taps_of(x, window, shape[-window.rank :], _lowest(x))
    plane = prims.cast(prims.iota(x, x.shape[-window.rank :], None), kind)
    places = taps_of(plane, window, shape[-window.rank :], nowhere)
    ranks = prims.where(taps == prims.largest(taps, dims), places, nowhere)
    best = prims.smallest(prims.where(taps != taps, ~places, ranks), dims)
    return stored(prims.reshape(prims.where(best < 0, ~best, best), shape), last)


def _covering(y: Array, window: Window, image: Shape, fill: float) -> Array:
    """Return [..., block, 1, block, 1 ..., *windows]: the windows that reach into each block."""
    firsts, counts = geometry.blocks(window, image)
    reaching = [-(-span // step) for span, step in zip(window.spans, window.stride)]
    before = [many - 1 - first for many, first in zip(reaching, firsts)]
    y = geometry.framed(y, before, [n + many - 1 for n, many in zip(counts, reaching)], fill)
    ones = [1] * window.rank
    found = prims.windows(y, counts, ones, reaching, ones)
    return prims.reshape(found, (*y.shape[: -window.rank], *interleaved(counts, ones), *reaching))


def _block_iotas(covering: Array, window: Window) -> list[tuple[Array, Array, Array]]:
    """For each dim, number the blocks, the places within one, and the windows that reach it."""
    rank = window.rank
    counts, reaching = covering.shape[-3 * rank : -rank : 2], covering.shape[-rank:]
    shape = (*interleaved(counts, window.stride), *reaching)
    return [
        (
            prims.iota(covering, shape, 2 * dim),
            prims.iota(covering, shape, 2 * dim + 1),
            prims.iota(covering, shape, 2 * rank + dim),
        )
        for dim in range(rank)
    ]


def _gathered(shares: Array, window: Window, shape: Shape) -> Array:
    """Add up what each element of the image gets from the windows that cover it."""
    rank, sums = window.rank, prims.total(shares, _last_dims(window.rank))
    lengths = [n * step for n, step in zip(sums.shape[-3 * rank : -rank : 2], window.stride)]
    whole = prims.reshape(sums, (*shape[:-rank], *lengths))
    return geometry.from_blocks(whole, window, shape[-rank:])


@formula(_rule, takes_shape=True)
def _max_pool_backward(
    grad: Array, indices: Array, *, window: Window, shape: Shape, last: bool
) -> Array:
    shape, kind = seen(shape, last), prims.dtype_of(indices)
    image = shape[-window.rank :]
    grads, chosen = _covering(grad, window, image, 0), _covering(indices, window, image, -1)
    own: Array = 0
    for dim, (block, place, _) in enumerate(_block_iotas(grads, window)):
        step, length = window.stride[dim], prims.size(prims.iota(grad, image, dim), (0,))
        own = own * length + (block * step + place - window.padding[dim] % step)
    shares = prims.where(chosen == prims.cast(own, kind), grads, 0)
    return stored(_gathered(shares, window, shape), last)


def _picked(image: Tensor, indices: Tensor, window: Window) -> Tensor:
    flat, places = image.flatten(-window.rank), indices.flatten(-window.rank)
    inside = places < flat.shape[-1]  # A dilated window can hold nothing but padding.
    return flat.gather(-1, places.where(inside, 0)).where(inside, 0).view(indices.shape)


@op(grads={"input": lambda grad, indices, window: _picked(grad, indices, window)})
def _to_maxima(input: Tensor, indices: Tensor, window: Window, shape: Shape) -> Tensor:
    return _max_pool_backward(input, indices, window=window, shape=shape)


def _max_pool_grad(grad: Tensor, input: Tensor, window: Window, shape: Shape) -> Tensor:
    indices = _max_pool_indices(input, window=window, shape=shape, wide=False)
    return _to_maxima(grad, indices, window, input._layout.shape)


@op(grads={"input": _max_pool_grad}, history="MaxPool2DWithIndices")
def _maxima(input: Tensor, window: Window, shape: Shape) -> Tensor:
    return _max_pool(input, None, window=window, shape=shape)


def _divisors(like: Array, window: Window, image: Shape, counts: Shape, with_pad: bool) -> Array:
    result: Array = 1
    for dim, (size, step, pad) in enumerate(zip(window.size, window.stride, window.padding)):
        start = prims.iota(like, counts, dim) * step - pad
        limit = prims.size(prims.iota(like, image, dim), (0,)) + pad * with_pad
        stop = prims.minimum(start + size, limit)
        result = result * (stop - (start if with_pad else prims.maximum(start, 0)))
    return result


def _divided(sums: Array, divisor: Array) -> Array:
    dtype = prims.dtype_of(sums)
    divisor = prims.cast(divisor, dtype)
    return sums / divisor if dtype.is_floating_point else prims.quotient(sums, divisor)


@formula(_rule, takes_shape=True)
def _avg_pool(
    x: Array, divisor: Array, *, window: Window, with_pad: bool, shape: Shape, last: bool
) -> Array:
    shape, rank = seen(shape, last), window.rank
    sums = prims.reshape(prims.total(taps_of(x, window, shape[-rank:], 0), _last_dims(rank)), shape)
    if divisor is None:
        divisor = _divisors(x, window, x.shape[-rank:], shape[-rank:], with_pad)
    return stored(_divided(sums, divisor), last)


@formula(_rule, takes_shape=True)
def _avg_pool_backward(
    grad: Array, divisor: Array, *, window: Window, with_pad: bool, shape: Shape, last: bool
) -> Array:
    shape, rank = seen(shape, last), window.rank
    if divisor is None:
        divisor = _divisors(grad, window, shape[-rank:], grad.shape[-rank:], with_pad)
    shares = _covering(_divided(grad, divisor), window, shape[-rank:], 0)
    reaching = shares.shape[-rank:]
    for dim, (_, place, which) in enumerate(_block_iotas(shares, window)):
        tap = (reaching[dim] - 1 - which) * window.stride[dim] + place
        shares = prims.where(tap < window.size[dim], shares, 0)
    return stored(_gathered(shares, window, shape), last)


def _avg_pool_grad(
    grad: Tensor, window: Window, with_pad: bool, divisor: int | None, input_shape: Shape
) -> Tensor:
    return _shared_out(grad, window, with_pad, divisor, input_shape)


@op(grads={"input": _avg_pool_grad}, history="AvgPool2D")
def _averages(
    input: Tensor, window: Window, with_pad: bool, divisor: int | None, shape: Shape
) -> Tensor:
    return _avg_pool(input, divisor, window=window, with_pad=with_pad, shape=shape)


@op(
    grads={
        "input": lambda grad, window, with_pad, divisor, input_shape: _averages(
            grad, window, with_pad, divisor, input_shape
        )
    }
)
def _shared_out(
    input: Tensor, window: Window, with_pad: bool, divisor: int | None, shape: Shape
) -> Tensor:
    return _avg_pool_backward(input, divisor, window=window, with_pad=with_pad, shape=shape)


def check_image(name: str, input: Tensor, rank: int) -> None:
    shape = input._layout.shape
    if len(shape) - rank not in (1, 2) or not all(shape[-rank - 1 :]):
        raise RuntimeError(
            f"{name}: expected {rank + 1} or {rank + 2} dims, of which only the batch may be "
            f"empty, but got sizes {list(shape)}"
        )
    elementwise.check_kind(name, input._layout.dtype, elementwise.REALS.accepts)


def window_of(name: str, rank: int, size: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    """With no stride, windows lie end to end."""
    stride = size if stride is None or stride in ((), []) else stride
    labels = ("kernel_size", "stride", "padding", "dilation")
    given = zip(labels, (size, stride, padding, dilation))
    window = Window(*[per_dim(name, label, value, rank) for label, value in given])
    window.check(name)
    return window


def _pooled_shape(name: str, input: Tensor, window: Window, ceil_mode: bool) -> Shape:
    check_image(name, input, window.rank)
    if any(2 * pad > size for pad, size in zip(window.padding, window.size)):
        raise RuntimeError(
            f"{name}: padding {list(window.padding)} is over half of the size {list(window.size)}"
        )
    shape, rank = input._layout.shape, window.rank
    return shape[:-rank] + window.counts(name, shape[-rank:], bool(ceil_mode))


def max_pool(name: str, input: Tensor, window: Window, ceil_mode: bool, with_indices: bool) -> Any:
    shape = _pooled_shape(name, input, window, ceil_mode)
    values = _maxima(input, window, shape)
    if not with_indices:
        return values
    return values, _max_pool_indices(input, window=window, shape=shape, wide=True)


def avg_pool(
    name: str, input: Tensor, window: Window, ceil_mode: bool, with_pad: bool, divisor: Any = None
) -> Tensor:
    shape = _pooled_shape(name, input, window, ceil_mode)
    if divisor is not None and not (divisor := per_dim(name, "divisor_override", divisor, 1)[0]):
        raise RuntimeError(f"{name}: divisor_override must not be zero")
    return _averages(input, window, bool(with_pad), divisor, shape)


def _declare(rank: int) -> None:
    max_name, avg_name, lp_name = (f"{kind}_pool{rank}d" for kind in ("max", "avg", "lp"))
    only_1d = FUNCTIONAL | FUNCTION * (rank == 1)  # PyTorch's top level has no others.
    precision = FLOAT32 if rank == 3 else ""

    @op(forms=FUNCTION | FUNCTIONAL, autocast=precision, names=rules.keep)
    @named(max_name)
    def maxima(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Return each window's largest element and, if asked, its place in the flattened image."""
        window = window_of(max_name, rank, kernel_size, stride, padding, dilation)
        return max_pool(max_name, input, window, ceil_mode, return_indices)

    @op(forms=only_1d, autocast=precision, names=rules.keep)
    @named(f"{max_name}_with_indices")
    def maxima_with_indices(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Return each window's largest element, and its place in the flattened image."""
        return maxima(input, kernel_size, stride, padding, dilation, ceil_mode, True)

    @op(forms=only_1d, autocast=precision, names=rules.keep)
    @named(avg_name)
    def averages(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """Return each window's mean."""
        window = window_of(avg_name, rank, kernel_size, stride, padding, 1)
        return avg_pool(avg_name, input, window, ceil_mode, count_include_pad, divisor_override)

    @op(forms=FUNCTIONAL, autocast=precision, names=rules.keep)
    @named(lp_name)
    def norms(
        input: Tensor,
        norm_type: float,
        kernel_size: Any,
        stride: Any = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """Return the root of each window's sum of powers."""
        window = window_of(lp_name, rank, kernel_size, stride, 0, 1)
        if norm_type == 0:
            raise ValueError(f"{lp_name}: norm_type must not be zero")
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            return max_pool(lp_name, input.abs() * sign, window, ceil_mode, False) * sign
        means = avg_pool(lp_name, input.pow(norm_type), window, ceil_mode, True)
        # The detour through relu gives an empty window a gradient of zero, and not NaN.
        return (means.sign() * means.abs().relu() * math.prod(window.size)).pow(1 / norm_type)


for _rank in (1, 2, 3):
    _declare(_rank)
