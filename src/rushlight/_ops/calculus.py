"""Differences, and derivatives and integrals estimated from samples of a function."""

from __future__ import annotations

from typing import Any

from rushlight._core import dtypes
from rushlight._core.names import Names, matched, replaced, unified, without
from rushlight._core.shapes import wrap_dim, wrap_dims
from rushlight._names import rules
from rushlight._names.use import Use, names_of
from rushlight._ops import copies, elementwise
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tensor import Tensor


def _part(x: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return x[(slice(None),) * dim + (slice(start, stop),)]


def _steps(x: Tensor, dim: int) -> Tensor:
    return _part(x, dim, 1, None) - _part(x, dim, None, -1)


def _along(vector: Tensor, dim: int, rank: int) -> Tensor:
    return vector.view([len(vector) if at == dim else 1 for at in range(rank)])


@op(names=rules.unify)
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Subtract from each element the one before it along ``dim``, ``n`` times over."""
    if not input.ndim or n < 0:
        raise RuntimeError(f"diff: needs at least one dim and n >= 0, got {input.ndim} and {n}")
    if not n:
        return input.clone()
    if prepend is not None or append is not None:
        input = copies.cat([each for each in (prepend, input, append) if each is not None], dim)
    size = input.size(dim)
    for length in range(size - 1, max(size - 1 - n, -1), -1):
        later, earlier = input.narrow(dim, 1, length), input.narrow(dim, 0, length)
        input = later ^ earlier if input.dtype is dtypes.bool_ else later - earlier
    return input


def _slopes_at_samples(values: Tensor, spacing: Any, dim: int, edge_order: int) -> Tensor:
    """Differentiate the parabola through each sample and its neighbours."""
    if isinstance(spacing, Tensor):
        widths = _steps(_along(spacing, dim, values.ndim), dim)
        slopes = _steps(values, dim) / widths
        left, right = _part(widths, dim, None, -1), _part(widths, dim, 1, None)
        weighted = right * _part(slopes, dim, None, -1) + left * _part(slopes, dim, 1, None)
        inner = weighted / (left + right)
    else:
        slopes = _steps(values, dim) / spacing
        inner = (_part(values, dim, 2, None) - _part(values, dim, None, -2)) / (2 * spacing)
    first, last = _part(slopes, dim, None, 1), _part(slopes, dim, -1, None)
    if edge_order == 2:
        # A parabola's mean slope over an interval is the mean of those at its ends.
        first = 2 * first - _part(inner, dim, None, 1)
        last = 2 * last - _part(inner, dim, -1, None)
    return copies.cat([first, inner, last], dim)


def _checked_spacing(spacing: Any, size: int) -> Any:
    if not isinstance(spacing, Tensor):
        return elementwise.as_number("gradient", spacing)
    if spacing.shape != (size,):
        raise RuntimeError(
            f"gradient: expected a vector of {size} coordinates, not sizes {list(spacing.shape)}"
        )
    return spacing


def _gradient_names(use: Use) -> Names:
    dims = range(len(use.names)) if use["dim"] is None else use.dims()
    if isinstance(use["spacing"], (list, tuple)):
        for dim, spacing in zip(dims, use["spacing"]):
            matched(use.names[dim], *names_of(spacing))
    return use.names


@op(forms=FUNCTION, names=_gradient_names)
def gradient(
    input: Tensor, *, spacing: Any = None, dim: Any = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """Estimate the derivative along each of ``dim``, or along every dim.

    ``spacing`` is one distance between samples, or for each dim a distance or the coordinates.
    """
    if input.dtype in (dtypes.uint8, dtypes.bool_):
        raise RuntimeError(f"gradient does not support {input.dtype}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    dims = range(input.ndim) if dim is None else wrap_dims(dim, input.ndim)
    if not isinstance(spacing, (list, tuple)):
        spacing = [elementwise.as_number("gradient", 1 if spacing is None else spacing)] * len(dims)
    if len(spacing) != len(dims):
        raise RuntimeError(f"gradient: got {len(spacing)} spacings for {len(dims)} dims")
    if any(input.size(at) <= edge_order for at in dims):
        raise RuntimeError(f"gradient: each dim needs at least {edge_order + 1} samples")
    return tuple(
        _slopes_at_samples(input, _checked_spacing(each, input.size(at)), at, edge_order)
        for each, at in zip(spacing, dims)
    )


def _areas(name: str, y: Tensor, x: Tensor | None, dx: Any, dim: int) -> tuple[Tensor, int]:
    """Return the area of each trapezoid, and the dim along which they lie."""
    size, dim = y.size(dim), wrap_dim(dim, y.ndim)
    if x is not None and dx is not None:
        raise TypeError(f"{name}: give either x or dx, not both")
    if y.dtype is dtypes.bool_ or (x is not None and x.dtype is dtypes.bool_):
        raise RuntimeError(f"{name} does not support torch.bool")
    if x is None:
        widths = elementwise.as_number(name, 1 if dx is None else dx)
    elif x.ndim != 1:
        widths = _steps(x.view((1,) * (y.ndim - x.ndim) + x.shape), dim)
    elif len(x) == size:
        widths = _steps(_along(x, dim, y.ndim), dim)
    else:
        raise RuntimeError(f"{name}: got {len(x)} coordinates for {size} samples")
    if y.dtype._kind == dtypes.INTEGER:
        y = y.long()  # A narrow integer could not hold the sum of two.
    return (_part(y, dim, None, -1) + _part(y, dim, 1, None)) * widths / 2, dim


def _sample_names(use: Use) -> Names:
    """A vector of coordinates lies along ``dim``, and any other tensor broadcasts."""
    x = use.of("x")
    if len(x) != 1:
        return unified(use.names, x)
    return replaced(use.names, use.dim(), matched(use.names[use.dim()], *x))


@op(forms=FUNCTION, aliases=["trapz"], names=lambda use: without(_sample_names(use), [use.dim()]))
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """Integrate along ``dim`` by the trapezoid rule; samples lie at ``x``, or ``dx`` apart."""
    areas, dim = _areas("trapezoid", y, x, dx, dim)
    return areas.sum(dim)


@op(forms=FUNCTION, names=_sample_names)
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1
) -> Tensor:
    """Like ``trapezoid``, but return the integral up to each sample after the first."""
    areas, dim = _areas("cumulative_trapezoid", y, x, dx, dim)
    return areas.cumsum(dim)
