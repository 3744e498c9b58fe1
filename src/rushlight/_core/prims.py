"""The primitives in which every formula is written, each with its NumPy reference kernel.

A formula's arguments are NumPy arrays when it is run, and ``Traced`` stand-ins when it is
compiled. Both offer ``shape``, ``ndim``, broadcasting, the operators ``+ - * / & | ^ ~``,
negation and comparisons. Anything else goes through this module. Operands of one primitive have
one dtype, which a Python constant adopts. Calls widen half types before any arithmetic.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import attention, dtypes, vendor

Array = Any  # A NumPy array or a Traced.
# For each dim of an indexed array: the result axis that it follows, or None to use the next index.
Axes = tuple[int | None, ...]
_COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}


class Traced:
    """A stand-in for an array, which records the primitives applied to it."""

    __slots__ = ()

    def apply(self, name: str, *arguments: Any) -> Any:
        raise NotImplementedError


def _primitive(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
    def dispatch(*arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Traced):
                return argument.apply(name, *arguments)
        return kernel(*arguments)

    return dispatch


def primitive(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(kernel)(_primitive(kernel.__name__, kernel))


def _from_math(function: Callable[[float], float]) -> Callable[[Array], Array]:
    each = np.frompyfunc(function, 1, 1)
    return lambda x: np.asarray(each(x), x.dtype)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # At a pole, or beyond the largest float.
        return math.inf


# Elementwise. Integer division never traps: a zero divisor gives zero.
absolute = _primitive("absolute", np.abs)
maximum = _primitive("maximum", np.maximum)  # NaN wins, as in minimum.
minimum = _primitive("minimum", np.minimum)
where = _primitive("where", np.where)
floor = _primitive("floor", np.floor)
ceil = _primitive("ceil", np.ceil)
trunc = _primitive("trunc", np.trunc)
rint = _primitive("rint", np.rint)
copysign = _primitive("copysign", np.copysign)
fmod = _primitive("fmod", np.fmod)
power = _primitive("power", np.power)  # Of floats only.
sqrt = _primitive("sqrt", np.sqrt)
exp = _primitive("exp", np.exp)
expm1 = _primitive("expm1", np.expm1)
log = _primitive("log", np.log)
log1p = _primitive("log1p", np.log1p)
log2 = _primitive("log2", np.log2)
log10 = _primitive("log10", np.log10)
sin = _primitive("sin", np.sin)
cos = _primitive("cos", np.cos)
tan = _primitive("tan", np.tan)
asin = _primitive("asin", np.arcsin)
acos = _primitive("acos", np.arccos)
atan = _primitive("atan", np.arctan)
atan2 = _primitive("atan2", np.arctan2)
hypot = _primitive("hypot", np.hypot)
sinh = _primitive("sinh", np.sinh)
cosh = _primitive("cosh", np.cosh)
tanh = _primitive("tanh", np.tanh)
asinh = _primitive("asinh", np.arcsinh)
acosh = _primitive("acosh", np.arccosh)
atanh = _primitive("atanh", np.arctanh)
erf = _primitive("erf", _from_math(math.erf))
erfc = _primitive("erfc", _from_math(math.erfc))
lgamma = _primitive("lgamma", _from_math(_log_gamma))
gcd = _primitive("gcd", np.gcd)
# A count that is negative or too large shifts every bit out.
shift_left = _primitive("shift_left", np.left_shift)
shift_right = _primitive("shift_right", np.right_shift)


@primitive
def quotient(x: Array, y: Array) -> Array:
    """Divide integers, rounding towards zero."""
    return (x - np.fmod(x, y)) // y


@primitive
def dtype_of(x: Array) -> dtypes.dtype:
    return dtypes.from_numpy(x.dtype)


@primitive
def cast(x: Array, dtype: dtypes.dtype) -> Array:
    if x.dtype.kind == "c" and dtype._kind in (dtypes.INTEGER, dtypes.FLOAT):
        x = x.real
    elif x.dtype.kind in "fV" and dtype is dtypes.uint8:
        x = x.astype(np.int32)  # So that negative numbers wrap on every processor.
    elif x.dtype.itemsize > 2 and dtypes.widened(dtype) is not dtype:
        x = x.astype(np.float32, copy=False)  # PyTorch reaches the half types through float32.
    return x.astype(dtype._numpy, copy=False)


@primitive
def bits_as(x: Array, dtype: dtypes.dtype) -> Array:
    """Read the same bits as another dtype of the same size. Neither may be bool."""
    return x.view(dtype._numpy)


@primitive
def constant(like: Array, number: float) -> Array:
    """Return ``number`` as a 0-d array of ``like``'s dtype."""
    return np.asarray(number, like.dtype)


@primitive
def size(x: Array, dims: Sequence[int]) -> Array:
    """Return the product of the sizes of ``dims``, as a 0-d array of ``x``'s dtype."""
    return np.asarray(math.prod(x.shape[dim] for dim in dims), x.dtype)


@primitive
def iota(like: Array, shape: Sequence[int], dim: int | None) -> Array:
    """Return each element's int64 position along ``dim``, or its row-major position for None.

    The result broadcasts to ``shape``. ``like`` is any operand of the formula.
    """
    if dim is None:
        return np.arange(math.prod(shape)).reshape(shape)
    return np.arange(shape[dim]).reshape([-1] + [1] * (len(shape) - 1 - dim % len(shape)))


# Reductions keep their dims, with size 1.
@primitive
def total(x: Array, dims: tuple[int, ...]) -> Array:
    """Sum, in double precision for floats."""
    wide = {"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype)
    if x.dtype != wide or x.dtype.kind not in "fc" or not x.size:
        return np.add.reduce(x, dims, wide, keepdims=True).astype(x.dtype)
    # Nothing is wider, so sum pairwise, which NumPy does only along one contiguous dim.
    kept = [1 if dim in dims or dim - x.ndim in dims else size for dim, size in enumerate(x.shape)]
    rows = np.moveaxis(x, dims, range(-len(dims), 0)).reshape(*kept, -1)
    return np.add.reduce(np.ascontiguousarray(rows), -1)


@primitive
def product(x: Array, dims: tuple[int, ...]) -> Array:
    return np.multiply.reduce(x, dims, x.dtype, keepdims=True)


@primitive
def largest(x: Array, dims: tuple[int, ...]) -> Array:
    empty: Any = {"initial": False} if x.dtype.kind == "b" else {}
    return np.maximum.reduce(x, dims, keepdims=True, **empty)


@primitive
def smallest(x: Array, dims: tuple[int, ...]) -> Array:
    empty: Any = {"initial": True} if x.dtype.kind == "b" else {}
    return np.minimum.reduce(x, dims, keepdims=True, **empty)


# Both operands have at least two dims; leading dims broadcast.
matmul = _primitive("matmul", np.matmul)


@primitive
def contract(left: Array, right: Array, sets_order: bool) -> Array:
    """Multiply [group, *rows, *depth] by [group, *depth, column], summing over the depth.

    With ``sets_order``, later results may lie in memory as this one happens to.
    """
    groups, *depth, columns = right.shape
    rows, terms = left.shape[1 : -len(depth)], math.prod(depth)
    product = left.reshape(groups, math.prod(rows), terms) @ right.reshape(groups, terms, columns)
    return product.reshape(groups, *rows, columns)


# Attention, with several results in one flat array: see ``attention``.
attend = _primitive("attend", attention.attend)
attend_backward = _primitive("attend_backward", attention.attend_backward)
vendor_attend = _primitive("vendor_attend", vendor.attend)
# On arrays there is no library to ask, so this gives None, and the formula must do the work itself.
vendor_convolve = _primitive("vendor_convolve", lambda how, first, second, shape: None)

# A formula may work out the sizes that these take from its operands' own.
permute = _primitive("permute", np.transpose)
reshape = _primitive("reshape", np.reshape)
expand = _primitive("expand", np.broadcast_to)


@primitive
def crop(x: Array, start: Sequence[int], shape: Sequence[int]) -> Array:
    return x[tuple(slice(at, at + size) for at, size in zip(start, shape))]


@primitive
def windows(
    x: Array, counts: Sequence[int], steps: Sequence[int], size: Sequence[int], gaps: Sequence[int]
) -> Array:
    """Replace the last dims by [*counts, *size]: windows ``steps`` apart, which must fit."""
    first = x.ndim - len(counts)
    strides = [stride * times for stride, times in zip(x.strides[first:] * 2, (*steps, *gaps))]
    shape = (*x.shape[:first], *counts, *size)
    return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:first], *strides))


@primitive
def filled(like: Array, shape: Sequence[int], number: float) -> Array:
    """Return ``number`` everywhere, in the dtype of ``like`` and, if the ranks agree, its order."""
    return np.full_like(like, number, shape=shape)


@primitive
def blank(like: Array, shape: Sequence[int]) -> Array:
    """Like ``filled``, for what ``place`` will cover entirely."""
    return np.zeros_like(like, shape=shape)


@primitive
def padded(x: Array, start: Sequence[int], shape: Sequence[int], number: float) -> Array:
    """Return ``x`` at ``start`` among copies of ``number``."""
    result = filled(x, shape, number)
    crop(result, start, x.shape)[...] = x
    return result


@primitive
def place(base: Array, x: Array, start: Sequence[int]) -> Array:
    """Return ``base`` with ``x`` written at ``start``."""
    result = np.array(base)
    crop(result, start, x.shape)[...] = x
    return result


@primitive
def concatenate(dim: int, *parts: Array) -> Array:
    return np.concatenate(parts, dim)


@primitive
def scan(x: Array, combine: str, dim: int) -> Array:
    """Return the running "add", "mul", "maximum" or "minimum" along ``dim``.

    Floats are added and multiplied in double precision.
    """
    wide = {"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype)
    return _COMBINERS[combine].accumulate(x, dim, wide).astype(x.dtype, copy=False)


def _fancy_index(axes: Axes, indices: Sequence[Array], shape: Sequence[int]) -> tuple[Array, ...]:
    given = iter(indices)
    return tuple(next(given) if axis is None else iota(None, shape, axis) for axis in axes)


@primitive
def gather(x: Array, axes: Axes, shape: Sequence[int], *indices: Array) -> Array:
    """Pick elements of ``x``. The indices broadcast to ``shape``; negative ones wrap."""
    return x[_fancy_index(axes, indices, shape)]


@primitive
def scatter(x: Array, axes: Axes, values: Array, combine: str | None, *indices: Array) -> Array:
    """Return ``x`` with ``values`` put where ``gather`` would have picked them.

    With ``combine`` ("add", "mul", "maximum" or "minimum") each joins what is there already.
    """
    result = np.array(x)
    index = tuple(
        np.broadcast_to(each, values.shape) for each in _fancy_index(axes, indices, values.shape)
    )
    if combine:
        _COMBINERS[combine].at(result, index, values)
    else:
        result[index] = values
    return result


@primitive
def require(x: Array, holds: Array, error: Callable[[Array], Exception]) -> Array:
    """Return ``x``, or fail with ``error`` of its first element for which ``holds`` is false."""
    if not holds.all():
        raise error(x[~holds].flat[0])
    return x


@primitive
def watch(x: Array, excuses: Sequence[Array], nan_only: bool, judge: Callable[[], None]) -> Array:
    """Call ``judge``, which may raise, at least if ``x`` is anywhere less finite than its excuses.

    A kernel cannot call it, and so has its whole batch run again by the reference kernels.
    """
    if not np.isfinite(x).all():
        judge()
    return np.asarray(False)
