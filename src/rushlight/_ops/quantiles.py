"""Quantiles: values read off, or interpolated between, the sorted elements."""

from __future__ import annotations

from rushlight._core import dtypes
from rushlight._core.shapes import wrap_dim
from rushlight._names import rules
from rushlight._ops import checks, elementwise, gathering
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}
_EXACT_IN_FLOAT32 = 2**24


def _fractions(name: str, input: Tensor, q: Tensor | float) -> Tensor:
    complaint = f"{name}: q must lie between 0 and 1"
    if not isinstance(q, Tensor):
        if not 0 <= elementwise.as_number(name, q) <= 1:
            raise RuntimeError(f"{complaint}, got {q}")
        return input.new_full((), q)
    if q.ndim > 1 or q.dtype is not input.dtype:
        raise RuntimeError(f"{name}: q must be a number, or a 0-d or 1-d tensor of {input.dtype}")
    return checks.between(q, 0, 1, complaint)


def _ranks(rows: Tensor, fractions: Tensor, skips_nan: bool) -> Tensor:
    """Return where each quantile lies in each sorted row, at whose end any NaNs are."""
    size = rows.shape[-1]
    if size > _EXACT_IN_FLOAT32:
        fractions = fractions.double()
    if skips_nan:
        return fractions * ((~rows.isnan()).sum(-1, keepdim=True) - 1).clamp_min(0)
    return (fractions * (size - 1)).where(~rows[..., -1:].isnan(), size - 1)


def _at(rows: Tensor, ranks: Tensor) -> Tensor:
    axes = (*range(rows.ndim - 1), None)
    return gathering.take_at(rows, [ranks.long()], axes, tuple(ranks.shape))


def _interpolated(rows: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    if interpolation in _ROUNDINGS:
        return _at(rows, getattr(ranks.detach(), _ROUNDINGS[interpolation])())
    below, above = ranks.detach().floor(), ranks.detach().ceil()
    weight = (ranks - below).to(rows.dtype) if interpolation == "linear" else 0.5
    return _at(rows, below).lerp(_at(rows, above), weight)


def _quantile(
    name: str, input: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    if input.dtype not in (dtypes.float32, dtypes.float64) or not input.numel():
        raise RuntimeError(f"{name}: the input must be float32 or float64, and not empty")
    if interpolation not in ("linear", "midpoint", *_ROUNDINGS):
        raise RuntimeError(
            f"{name}: interpolation must be linear, lower, higher, midpoint or nearest, "
            f"not {interpolation!r}"
        )
    fractions = _fractions(name, input, q)
    reduced = range(input.ndim) if dim is None else (wrap_dim(dim, input.ndim),)
    rows = input.reshape(-1) if dim is None or not input.ndim else input.movedim(dim, -1)
    rows = rows.sort().values
    ranks = _ranks(rows, fractions.reshape(-1), name == "nanquantile")
    found = _interpolated(rows, ranks, interpolation).movedim(-1, 0)
    kept = [size for at, size in enumerate(input.shape) if at not in reduced]
    ones = [1 if at in reduced else size for at, size in enumerate(input.shape)]
    return standalone(found.reshape((*fractions.shape, *(ones if keepdim else kept))))


@op(autocast=FLOAT32, names=lambda use: use.of("q") + rules.remove(use))
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Return the ``q``-th quantile, or NaN if there is one. A vector ``q`` adds a first dim."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation)


@op(autocast=FLOAT32, names=lambda use: use.of("q") + rules.remove(use))
def nanquantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Like ``quantile``, with NaNs left out."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation)
