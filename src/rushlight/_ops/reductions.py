"""How reductions are declared, and those that accumulate: sums, products, variances and norms."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes, prims, shapes
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.names import Names
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, integers, wrap_dims
from rushlight._names import rules
from rushlight._names.use import Use
from rushlight._ops import elementwise
from rushlight._ops.table import FLOAT32, METHOD, namespaces, op
from rushlight._tensor.formulas import Recorder, Signature, formula
from rushlight._tensor.tensor import Tensor

Dims = int | tuple[int, ...] | list[int] | None


def reduced_dims(dim: Any, rank: int) -> Shape:
    """Return the dims to reduce, sorted. None and an empty list both mean all."""
    dims = () if dim is None else wrap_dims(dim, rank)
    return tuple(sorted(dims)) if dims and rank else tuple(range(rank))


def reduction(
    returns: Callable[[dtypes.dtype], dtypes.dtype] | None = None, needs_elements: bool = False
) -> Callable[[Callable[..., Array]], Callable[..., Tensor]]:
    """Declare ``f(x, *numbers, dims)``, and get ``f(tensor, dim, keepdim, dtype, *numbers)``.

    The formula reads ``x`` as ``dtype``, and keeps the reduced dims with size 1.
    """

    def declare(function: Callable[..., Array]) -> Callable[..., Tensor]:
        def rule(
            input: Layout, *numbers: Operand, dim: Any, keepdim: bool, dtype: dtypes.dtype
        ) -> Signature:
            dims = reduced_dims(dim, input.rank)
            if needs_elements and any(not input.shape[each] for each in dims):
                error = RuntimeError if dim is None else IndexError
                raise error(f"{function.__name__.strip('_')}: cannot reduce a dim of size zero")
            kept = tuple(1 if at in dims else size for at, size in enumerate(input.shape))
            seen = kept if keepdim else tuple(n for at, n in enumerate(kept) if at not in dims)
            return Signature(
                kept,
                returns(dtype) if returns else dtype,
                [dtype] + [dtypes.widened(dtype.to_real())] * len(numbers),
                options={"dims": dims},
                seen_as=(seen, shapes.contiguous_strides(seen)),
            )

        record: Recorder = formula(rule)(function)

        def reduce(input: Tensor, dim: Any, keepdim: bool, dtype: Any, *numbers: Any) -> Tensor:
            if not isinstance(keepdim, bool):
                raise TypeError(f"keepdim must be a bool, not {type(keepdim).__name__}")
            dim = dim if dim is None or type(dim) is int else integers(dim)
            return record(input, *numbers, dim=dim, keepdim=keepdim, dtype=dtype)

        return reduce

    return declare


def with_dims(reduced: Tensor, shape: Shape, dim: Any) -> Tensor:
    """Return a reduction's result, or its gradient, with the reduced dims back at size 1."""
    dims = reduced_dims(dim, len(shape))
    return reduced.reshape([1 if at in dims else size for at, size in enumerate(shape)])


def _count(shape: Shape, dim: Any) -> int:
    return math.prod(shape[each] for each in reduced_dims(dim, len(shape)))


def _spread(grad: Tensor, input_shape: Shape, dim: Any) -> Tensor:
    return with_dims(grad, input_shape, dim).expand(input_shape)


def accumulating_dtype(input: Tensor, dtype: Any) -> dtypes.dtype:
    own = input._layout.dtype
    return dtypes.parse(dtype, own if own._kind >= dtypes.FLOAT else dtypes.int64)


def inexact_dtype(name: str, input: Tensor, dtype: Any = None) -> dtypes.dtype:
    found = dtypes.parse(dtype, input._layout.dtype)
    if found._kind < dtypes.FLOAT:
        raise RuntimeError(f"{name}: needs a floating point or complex dtype, not {found}")
    return found


@reduction()
def _sum(x: Array, *, dims: Shape) -> Array:
    return prims.total(x, dims)


@op(grads={"input": _spread}, gpu_autocast=FLOAT32, names=rules.remove)
def sum__(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Add up elements. Integers and bools are summed as int64."""
    return _sum(input, dim, keepdim, accumulating_dtype(input, dtype))


def _summed_to_size(use: Use) -> Names:
    return use.names[len(use.names) - len(integers(use.rest)) :]


@op(forms=METHOD, names=_summed_to_size)
def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undo a broadcast from ``size`` by summing."""
    target, shape = integers(size), input._layout.shape
    padded = (1,) * (len(shape) - len(target)) + target
    if len(padded) != len(shape) or any(want not in (1, have) for want, have in zip(padded, shape)):
        raise RuntimeError(f"sum_to_size: {list(target)} does not broadcast to {list(shape)}")
    if not target:
        return sum__(input)
    dims = tuple(at for at, (want, have) in enumerate(zip(padded, shape)) if want != have)
    summed = sum__(input, dims, True) if dims else input
    return summed if len(target) == len(shape) else summed.reshape(target)


@reduction()
def _mean(x: Array, *, dims: Shape) -> Array:
    return prims.total(x, dims) / prims.size(x, dims)


@op(
    grads={
        "input": lambda grad, input_shape, dim: _spread(
            grad / _count(input_shape, dim), input_shape, dim
        )
    },
    names=rules.remove,
)
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Return the average."""
    return _mean(input, dim, keepdim, inexact_dtype("mean", input, dtype))


@reduction()
def _prod(x: Array, *, dims: Shape) -> Array:
    return prims.product(x, dims)


def _prod_grad(grad: Tensor, input: Tensor, dim: Any) -> Tensor:
    """Each element gets the product of the others, found without dividing by it."""
    if not input.numel():
        return grad.new_zeros(input.shape)
    rows = input.to(grad.dtype)
    rows = rows.reshape(-1) if dim is None or not input.ndim else rows.movedim(dim, -1)
    before, after = (_running_products(each) for each in (rows, rows.flip(-1)))
    others = before * after.flip(-1)
    others = (
        others.reshape(input.shape) if dim is None or not input.ndim else others.movedim(-1, dim)
    )
    return with_dims(grad, input.shape, dim) * others


def _running_products(rows: Tensor) -> Tensor:
    shifted = rows.new_ones(rows.shape)
    shifted[..., 1:] = rows[..., :-1]
    return shifted.cumprod(-1)


@op(grads={"input": _prod_grad}, autocast=FLOAT32, names=rules.remove)
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """Multiply elements. Integers and bools are multiplied as int64."""
    dim = None if dim is None else operator.index(dim)
    return _prod(input, dim, keepdim, accumulating_dtype(input, dtype))


@reduction()
def _any(x: Array, *, dims: Shape) -> Array:
    return prims.largest(x, dims)


@reduction()
def _all(x: Array, *, dims: Shape) -> Array:
    return prims.smallest(x, dims)


def _test(reduce: Any, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    result = input != 0 if dim in ((), []) else reduce(input, dim, keepdim, dtypes.bool_)
    return result.to(dtypes.uint8) if input.dtype is dtypes.uint8 else result


def _tested_names(use: Use) -> Names:
    """Here an empty list of dims means none."""
    return use.names if use["dim"] in ((), []) else rules.remove(use)


@op(grads={}, names=_tested_names)
def any__(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether some element is not zero."""
    return _test(_any, input, dim, keepdim)


@op(grads={}, names=_tested_names)
def all__(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether no element is zero."""
    return _test(_all, input, dim, keepdim)


@op(names=rules.remove)
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """Count the elements that are not zero."""
    return sum__(input != 0, dim)


def _squared_magnitude(x: Array) -> Array:
    x = prims.absolute(x) if prims.dtype_of(x).is_complex else x
    return x * x


@reduction(dtypes.dtype.to_real)
def _var(x: Array, freedom: Array, *, dims: Shape) -> Array:
    centred = x - prims.total(x, dims) / prims.size(x, dims)
    return prims.total(_squared_magnitude(centred), dims) / freedom


def _var_grad(grad: Tensor, input: Tensor, dim: Any, freedom: float) -> Tensor:
    return with_dims(grad * 2 / freedom, input.shape, dim) * (input - mean(input, dim, True))


@op(grads={"input": _var_grad})
def _variance(input: Tensor, dim: Dims, keepdim: bool, freedom: float) -> Tensor:
    return _var(input, dim, keepdim, inexact_dtype("var", input), freedom)


@op(names=rules.remove)
def var(
    input: Tensor,
    dim: Any = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the variance, dividing by the count less ``correction``, which is 1 by default."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is not None and unbiased is not None:
        raise TypeError("var: give either unbiased or correction, not both")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    correction = correction if isinstance(correction, int) else float(correction)
    return _variance(input, dim, keepdim, max(0, _count(input.shape, dim) - correction))


@elementwise.pointwise(
    elementwise.FLOATS,
    grads={"input": lambda grad, result: (grad / (2 * result)).masked_fill(result == 0, 0)},
)
def _root(input: Array) -> Array:
    """A square root with slope zero at zero, so that constant data gives no NaN gradient."""
    return prims.sqrt(input)


@op(names=rules.same_as(var))
def std(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Return the standard deviation. The arguments are those of ``var``."""
    wide = input.to(dtypes.widened(input.dtype))
    return _root(var(wide, *args, **kwargs)).to(input.dtype.to_real())


@reduction()
def _logsumexp(x: Array, *, dims: Shape) -> Array:
    if 0 in x.shape:
        return prims.constant(x, -math.inf)
    top = prims.largest(x.real if prims.dtype_of(x).is_complex else x, dims)
    top = prims.where(prims.absolute(top) == math.inf, 0, top)
    return prims.log(prims.total(prims.exp(x - top), dims)) + top


def _logsumexp_grad(grad: Tensor, input: Tensor, result: Tensor, dim: Any) -> Tensor:
    return with_dims(grad, input.shape, dim) * (input - with_dims(result, input.shape, dim)).exp()


@op(grads={"input": _logsumexp_grad}, gpu_autocast=FLOAT32, names=rules.remove)
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return ``log(sum(exp(input)))`` without overflow."""
    exact = input.dtype._kind < dtypes.FLOAT
    return _logsumexp(input, dim, keepdim, dtypes.get_default_dtype() if exact else input.dtype)


@reduction(dtypes.dtype.to_real)
def _length(x: Array, *, dims: Shape) -> Array:
    return prims.sqrt(prims.total(_squared_magnitude(x), dims))


def _euclidean_grad(grad: Tensor, input: Tensor, result: Tensor, dim: Any) -> Tensor:
    length = with_dims(result, input.shape, dim)
    return with_dims(grad, input.shape, dim) * (input / length).masked_fill(length == 0, 0)


@op(grads={"input": _euclidean_grad})
def _euclidean(input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return _length(input, dim, keepdim, input._layout.dtype)


@op(gpu_autocast=FLOAT32, names=rules.remove)
def norm(
    input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """Return the vector ``p``-norm; ``"fro"`` is 2, and ``"nuc"`` sums singular values."""
    input = input.to(inexact_dtype("norm", input, dtype))
    if p in ("fro", None, 2):
        return _euclidean(input, dim, keepdim)
    if isinstance(p, str):  # The nuclear norm rests on factorizations, which rest on this module.
        return namespaces["linalg"]["matrix_norm"](input, p, reduced_dims(dim, input.ndim), keepdim)
    magnitude = input.abs()
    if p == 0:
        return sum__(magnitude.masked_fill(magnitude != 0, 1).sign(), dim, keepdim)
    if p == 1:
        return sum__(magnitude, dim, keepdim)
    if math.isinf(p):
        return (magnitude.amax if p > 0 else magnitude.amin)(dim, keepdim)
    wide = magnitude.to(dtypes.widened(magnitude.dtype))
    total = sum__(_power_flat_at_zero(wide, p), dim, keepdim)
    return _power_flat_at_zero(total, 1 / p).to(magnitude.dtype)


def _power_flat_at_zero(base: Tensor, exponent: float) -> Tensor:
    is_zero = base == 0
    return (base.masked_fill(is_zero, 1) ** exponent).masked_fill(
        is_zero, 0 if exponent > 0 else math.inf
    )
