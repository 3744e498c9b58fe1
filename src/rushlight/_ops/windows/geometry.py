"""Where windows lie, and the pieces of formulas that every sliding op shares.

A window's sizes are options, since a layer never changes them. An image's sizes stay traced.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from rushlight._core import dtypes, prims, shapes
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._tensor.formulas import Signature

F = TypeVar("F", bound=Callable[..., Any])


class Window(NamedTuple):
    """Each field has one entry for each spatial dim."""

    size: Shape
    stride: Shape
    padding: Shape  # Before the image. What comes after it follows from the number of windows.
    dilation: Shape

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.size, self.dilation))

    def check(self, name: str) -> None:
        for label, values in zip(self._fields, self):
            if min(values) < (label != "padding"):
                must = "not be negative" if label == "padding" else "be positive"
                raise RuntimeError(f"{name}: the window's {label} must {must}, got {list(values)}")

    def counts(self, name: str, image: Shape, ceil_mode: bool = False) -> Shape:
        """Return how many windows there are along each dim, with equal padding on both sides."""
        found = []
        for length, span, step, pad in zip(image, self.spans, self.stride, self.padding):
            count = (length + 2 * pad - span + (step - 1) * ceil_mode) // step + 1
            found.append(count - (ceil_mode and (count - 1) * step >= length + pad))
        if min(found) < 1:
            raise RuntimeError(
                f"{name}: a window that spans {list(self.spans)} does not fit in sizes "
                f"{list(image)} padded by {list(self.padding)}"
            )
        return tuple(found)


def per_dim(name: str, label: str, value: Any, rank: int) -> Shape:
    """Read an argument that is one integer for all spatial dims, or one for each."""
    if type(value) is int:
        return (value,) * rank
    values = tuple(map(operator.index, value if isinstance(value, Sequence) else (value,)))
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name}: {label} must be one integer or {rank}, not {list(values)}")
    return values * (rank // len(values))


def named(name: str) -> Callable[[F], F]:
    """Name one of the functions that a loop declares, one for each number of spatial dims."""

    def rename(function: F) -> F:
        function.__name__ = function.__qualname__ = name
        return function

    return rename


def has_channels_last(layout: Layout, rank: int) -> bool:
    """Whether results should have their channels last too. PyTorch has no such form for 1-D.

    Strides of dims of size 1 count. So a photo that was permuted and then unsqueezed gives
    contiguous results, and scripts rely on that when they flatten them with ``view``.
    """
    if rank == 1 or layout.rank != rank + 2 or layout.contiguous or not layout.strides[1]:
        return False
    sizes, strides = layout.shape, layout.strides
    neighbours = itertools.pairwise(_last_order(layout.rank))
    return all(strides[outer] >= strides[inner] * sizes[inner] for outer, inner in neighbours)


def _last_order(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def image_signature(
    shape: Shape, dtype: dtypes.dtype, casts: Sequence[Any], last: bool, **options: Any
) -> Signature:
    """For a formula that takes ``shape`` and ``last``, and uses ``seen`` and ``stored``."""
    options["last"] = last
    if not last:
        return Signature(shape, dtype, casts, options=options)
    order = _last_order(len(shape))
    kept = tuple(shape[dim] for dim in order)
    strides = shapes.contiguous_strides(kept)
    seen_as = (shape, tuple(strides[dim] for dim in shapes.inverse(order)))
    return Signature(kept, dtype, casts, options=options, seen_as=seen_as)


def seen(shape: Shape, last: bool) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1]) if last else shape


def stored(x: Array, last: bool) -> Array:
    return prims.permute(x, _last_order(x.ndim)) if last else x


def framed(x: Array, before: Sequence[int], sizes: Sequence[int], fill: float) -> Array:
    """Move the last dims on by ``before``, and cut or fill them out to ``sizes``."""
    lead = x.shape[: x.ndim - len(sizes)]
    skipped, starts = [max(-each, 0) for each in before], [max(each, 0) for each in before]
    kept = [
        min(length - skip, size - start)
        for length, skip, size, start in zip(x.shape[len(lead) :], skipped, sizes, starts)
    ]
    if any(length <= 0 for length in kept):
        return prims.filled(x, (*lead, *sizes), fill)
    inner = prims.crop(x, [0] * len(lead) + skipped, (*lead, *kept))
    if kept == list(sizes):
        return inner
    return prims.padded(inner, [0] * len(lead) + starts, (*lead, *sizes), fill)


def padded(x: Array, window: Window, counts: Shape, fill: float) -> Array:
    """Return exactly what ``counts`` windows cover."""
    sizes = [(n - 1) * step + span for n, step, span in zip(counts, window.stride, window.spans)]
    return framed(x, window.padding, sizes, fill)


def slid(x: Array, window: Window, counts: Shape) -> Array:
    """Replace the last dims, which are padded already, by [*counts, *window.size]."""
    return prims.windows(x, counts, window.stride, window.size, window.dilation)


def taps_of(x: Array, window: Window, counts: Shape, fill: float) -> Array:
    """Pad the last dims, and replace them by [*counts, *window.size]."""
    return slid(padded(x, window, counts, fill), window, counts)


def blocks(window: Window, image: Shape) -> tuple[list[int], list[int]]:
    """Cut the padded image into blocks of one stride. Return the first and the number it needs.

    Windows reach all blocks alike, which turns scattering back to the image into gathering.
    """
    firsts = [pad // step for pad, step in zip(window.padding, window.stride)]
    parts = zip(image, window.padding, window.stride, firsts)
    return firsts, [(length + pad - 1) // step + 1 - first for length, pad, step, first in parts]


def from_blocks(x: Array, window: Window, image: Shape) -> Array:
    """Cut the image out of dims that hold whole ``blocks``."""
    lead = x.shape[: x.ndim - window.rank]
    starts = [pad % step for pad, step in zip(window.padding, window.stride)]
    return prims.crop(x, [0] * len(lead) + starts, (*lead, *image))


def interleaved(firsts: Sequence[Any], seconds: Sequence[Any]) -> list[Any]:
    return [each for pair in zip(firsts, seconds) for each in pair]
