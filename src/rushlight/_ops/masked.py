"""``rushlight.masked``: reductions and normalizations of only the elements that a mask selects.

Each fills the other elements with a value that has no effect, and then runs the ordinary op.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes
from rushlight._names import rules
from rushlight._ops import checks, reductions
from rushlight._ops.reductions import Dims
from rushlight._ops.scatter_reductions import losing_value
from rushlight._ops.table import UNWATCHED, op
from rushlight._tensor.tensor import Number, Tensor

# These ops leave infinities and NaNs, by design, wherever they have nothing to go on.
_masked_op = functools.partial(op, namespace="masked", trap=UNWATCHED)


def _selected(input: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        mask = input.new_ones((), dtype=dtypes.bool_)
    if mask.ndim > input.ndim:
        raise IndexError(f"the mask has {mask.ndim} dims, but the input only {input.ndim}")
    return mask.bool().expand(input.shape)


def _filled(input: Tensor, mask: Tensor | None, value: Number) -> Tensor:
    if mask is None:
        return input
    return input.where(_selected(input, mask), input.new_full((), value))


def _inexact(input: Tensor, dtype: Any) -> Tensor:
    """Convert to ``dtype``. Without one, integers become floats."""
    exact = input.dtype._kind < dtypes.FLOAT
    return input.to(dtypes.parse(dtype, dtypes.float32 if exact else input.dtype))


def _add_reduction(name: str, reduce: Any, doc: str) -> None:
    def masked(
        input: Tensor,
        dim: Dims = None,
        *,
        keepdim: bool | None = False,
        dtype: Any = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        return reduce(input, mask, dim, bool(keepdim), dtype)

    masked.__name__, masked.__doc__ = name, doc
    _masked_op(names=rules.unify_and_remove)(masked)


def _sum(input: Tensor, mask: Tensor | None, dim: Dims, keepdim: bool, dtype: Any) -> Tensor:
    return _filled(input, mask, 0).sum(dim, keepdim, dtype=dtype)


def _prod(input: Tensor, mask: Tensor | None, dim: Dims, keepdim: bool, dtype: Any) -> Tensor:
    dtype = reductions.accumulating_dtype(input, dtype)
    result = _filled(input, mask, 1)
    for at in reversed(reductions.reduced_dims(dim, input.ndim) or (0,)):
        result = result.prod(at, keepdim, dtype=dtype)
    return result


def _mean(input: Tensor, mask: Tensor | None, dim: Dims, keepdim: bool, dtype: Any) -> Tensor:
    dtype = dtypes.parse(dtype, input.dtype)
    if dtype._kind < dtypes.FLOAT:
        raise ValueError(f"masked.mean: needs a floating point or complex dtype, not {dtype}")
    total = _sum(input, mask, dim, keepdim, dtypes.widened(dtype))
    return (total / _selected(input, mask).sum(dim, keepdim)).to(dtype)


def _logsumexp(input: Tensor, mask: Tensor | None, dim: Dims, keepdim: bool, dtype: Any) -> Tensor:
    result = _filled(_inexact(input, None), mask, -math.inf).logsumexp(dim, keepdim)
    return result.to(dtypes.parse(dtype, input.dtype))


def _add_extreme(name: str, kind: str, doc: str) -> None:
    def reduce(input: Tensor, mask: Tensor | None, dim: Dims, keepdim: bool, dtype: Any) -> Tensor:
        filled = _filled(input, mask, losing_value(input.dtype, kind))
        # As in PyTorch, even positions take the input's dtype unless another is given.
        return getattr(filled, name)(dim, keepdim).to(dtypes.parse(dtype, input.dtype))

    _add_reduction(name, reduce, doc)


_add_reduction("sum", _sum, "Add up the selected elements.")
_add_reduction("prod", _prod, "Multiply the selected elements.")
_add_reduction("mean", _mean, "Return the average of the selected elements, or NaN for none.")
_add_reduction("logsumexp", _logsumexp, "Return ``log(sum(exp(x)))`` of the selected elements.")
_add_extreme("amax", "amax", "Return the largest selected element.")
_add_extreme("amin", "amin", "Return the smallest selected element.")
_add_extreme("argmax", "amax", "Return the position of the largest selected element.")
_add_extreme("argmin", "amin", "Return the position of the smallest selected element.")


def _add_along_dim(name: str, filler: float, apply: Callable[[Tensor, int], Tensor]) -> None:
    def masked(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
        source = input.to(dtype)
        return apply(_filled(source, mask, filler), dim).to(source.dtype)

    masked.__name__ = name
    masked.__doc__ = f"Return ``{name}`` along ``dim``, as if only the selected elements existed."
    _masked_op(names=rules.unify_along)(masked)


_add_along_dim("cumsum", 0, lambda x, dim: x.cumsum(dim))
_add_along_dim("cumprod", 1, lambda x, dim: x.cumprod(dim))
_add_along_dim("softmax", -math.inf, lambda x, dim: x.softmax(dim))
_add_along_dim("log_softmax", -math.inf, lambda x, dim: x.log_softmax(dim))
_add_along_dim("softmin", math.inf, lambda x, dim: (-x).softmax(dim))


@_masked_op(names=rules.unify_and_remove)
def median(
    input: Tensor,
    dim: int = -1,
    *,
    keepdim: bool = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Return the middle selected element, or NaN for none. NaNs are left out."""
    dtype = dtypes.parse(dtype, input.dtype)
    if input.is_floating_point():
        return _filled(input, mask, math.nan).nanmedian(dim, keepdim).values.to(dtype)
    # Integers have no NaN, so those left out are sorted to the end instead.
    rows = _filled(input, mask, losing_value(input.dtype, "amin")).sort(dim).values
    count = _selected(input, mask).sum(dim, keepdim=True)
    complaint = "masked.median: some row has no selected element, and integers have no NaN"
    middle = rows.gather(dim, (checks.between(count, 1, math.inf, complaint) - 1) // 2)
    return (middle if keepdim else middle.squeeze(dim)).to(dtype)


@_masked_op(elementwise=True)
def logaddexp(
    input: Tensor,
    other: Tensor,
    *,
    dtype: Any = None,
    input_mask: Tensor | None = None,
    other_mask: Tensor | None = None,
) -> Tensor:
    """Return ``log(exp(input) + exp(other))``, leaving out the terms that are not selected."""
    terms = _filled(input, input_mask, -math.inf), _filled(other, other_mask, -math.inf)
    return terms[0].logaddexp(terms[1]).to(dtypes.parse(dtype, input.dtype))


@_masked_op(names=rules.unify_and_remove)
def norm(
    input: Tensor,
    ord: float | None = 2.0,
    dim: Dims = None,
    *,
    keepdim: bool | None = False,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Return the ``ord``-norm of the selected elements."""
    order = 2.0 if ord is None else ord
    input = input.to(reductions.inexact_dtype("masked.norm", input, dtype))
    filled = _filled(input, mask, math.inf if order < 0 else 0)
    return reductions.norm(filled, order, dim, bool(keepdim))


@_masked_op(names=rules.unify_along)
def normalize(
    input: Tensor,
    ord: float,
    dim: int,
    *,
    eps: float = 1e-12,
    dtype: Any = None,
    mask: Tensor | None = None,
) -> Tensor:
    """Divide the selected elements by their norm along ``dim``, and zero the others."""
    length = norm(input, ord, dim, keepdim=True, dtype=dtype, mask=mask)
    return _filled(input, mask, 0) / length.clamp_min(eps)


def _add_spread(name: str, doc: str) -> None:
    def masked(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        *,
        correction: float | None = None,
        keepdim: bool | None = False,
        dtype: Any = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        if correction is not None and unbiased is not None:
            raise TypeError(f"masked.{name}: give either unbiased or correction, not both")
        if correction is None:
            correction = 1 if unbiased is None or unbiased else 0
        source = _inexact(input, dtype)
        wide = source.to(dtypes.widened(source.dtype))
        centred = _filled(wide - _mean(wide, mask, dim, True, None), mask, 0)
        count = _selected(input, mask).sum(dim, bool(keepdim))
        squares = (centred * centred.conj()).real.sum(dim, bool(keepdim))
        variance = squares / (count.to(squares.dtype) - correction).clamp_min(0)
        return (variance.sqrt() if name == "std" else variance).to(source.dtype.to_real())

    masked.__name__, masked.__doc__ = name, doc
    _masked_op(names=rules.unify_and_remove)(masked)


_add_spread("var", "Return the variance of the selected elements.")
_add_spread("std", "Return the standard deviation of the selected elements.")
