"""Comparing, classifying and choosing between elements."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes, prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._ops import complex_numbers, elementwise, factories
from rushlight._ops.elementwise import (
    ANY,
    BOTH,
    FIRST,
    ORDERED,
    ORDERED_TO_BOOL,
    TO_BOOL,
    no_slope,
    pointwise,
)
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor.tensor import Number, Tensor

_COMPARABLE = elementwise.Promotion(ORDERED.accepts, error=RuntimeError)
_REAL_TO_BOOL = elementwise.Promotion(ORDERED.accepts, returns=TO_BOOL.returns, error=RuntimeError)


@pointwise(TO_BOOL, tensors=FIRST, inplace=True, operator="eq")
def eq(input: Array, other: Array) -> Array:
    """Return ``input == other``."""
    return input == other


@pointwise(TO_BOOL, tensors=FIRST, inplace=True, aliases=["not_equal"], operator="ne")
def ne(input: Array, other: Array) -> Array:
    """Return ``input != other``."""
    return input != other


@pointwise(ORDERED_TO_BOOL, tensors=FIRST, inplace=True, aliases=["less"], operator="lt")
def lt(input: Array, other: Array) -> Array:
    """Return ``input < other``."""
    return input < other


@pointwise(ORDERED_TO_BOOL, tensors=FIRST, inplace=True, aliases=["less_equal"], operator="le")
def le(input: Array, other: Array) -> Array:
    """Return ``input <= other``."""
    return input <= other


@pointwise(ORDERED_TO_BOOL, tensors=FIRST, inplace=True, aliases=["greater"], operator="gt")
def gt(input: Array, other: Array) -> Array:
    """Return ``input > other``."""
    return input > other


@pointwise(ORDERED_TO_BOOL, tensors=FIRST, inplace=True, aliases=["greater_equal"], operator="ge")
def ge(input: Array, other: Array) -> Array:
    """Return ``input >= other``."""
    return input >= other


def _truth(x: Array) -> Array:
    return prims.cast(x, dtypes.bool_)


@pointwise(TO_BOOL, tensors=BOTH, inplace=True)
def logical_and(input: Array, other: Array) -> Array:
    """Return whether both elements are not zero."""
    return _truth(input) & _truth(other)


@pointwise(TO_BOOL, tensors=BOTH, inplace=True)
def logical_or(input: Array, other: Array) -> Array:
    """Return whether either element is not zero."""
    return _truth(input) | _truth(other)


@pointwise(TO_BOOL, tensors=BOTH, inplace=True)
def logical_xor(input: Array, other: Array) -> Array:
    """Return whether exactly one of the elements is not zero."""
    return _truth(input) ^ _truth(other)


@pointwise(TO_BOOL, inplace=True)
def logical_not(input: Array) -> Array:
    """Return whether each element is zero."""
    return ~_truth(input)


@pointwise(TO_BOOL)
def isnan(input: Array) -> Array:
    """Return whether each element, or either part of a complex one, is NaN."""
    return input != input


def _parts(x: Array) -> list[Array]:
    """Return the magnitudes of the floating-point numbers that make up each element."""
    dtype = prims.dtype_of(x)
    if dtype.is_complex:
        return [prims.absolute(x.real), prims.absolute(x.imag)]
    return [prims.absolute(x if dtype.is_floating_point else prims.cast(x, dtypes.float32))]


@pointwise(TO_BOOL)
def isinf(input: Array) -> Array:
    """Return whether each element, or either part of a complex one, is infinite."""
    first, *rest = (part == math.inf for part in _parts(input))
    return first | rest[0] if rest else first


@pointwise(TO_BOOL)
def isfinite(input: Array) -> Array:
    """Return whether each element is neither infinite nor NaN."""
    first, *rest = (part < math.inf for part in _parts(input))
    return first & rest[0] if rest else first


def _is_infinity(x: Array, infinity: float) -> Array:
    return (x if prims.dtype_of(x).is_floating_point else prims.cast(x, dtypes.float32)) == infinity


@pointwise(_REAL_TO_BOOL)
def isposinf(input: Array) -> Array:
    """Return whether each element is positive infinity."""
    return _is_infinity(input, math.inf)


@pointwise(_REAL_TO_BOOL)
def isneginf(input: Array) -> Array:
    """Return whether each element is negative infinity."""
    return _is_infinity(input, -math.inf)


@op(elementwise=True)
def isreal(input: Tensor) -> Tensor:
    """Return whether each element's imaginary part is zero."""
    if input.dtype.is_complex:
        return input.imag == 0
    return factories.ones_like(input, dtype=dtypes.bool_)


@op(elementwise=True)
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Return whether ``|input - other| <= atol + rtol * |other|``, or both are equal."""
    if input.dtype is not other.dtype:
        raise RuntimeError(f"isclose: {input.dtype} does not match {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError("isclose: rtol and atol must not be negative")
    close = eq(input, other)
    if equal_nan:
        close = close | (isnan(input) & isnan(other))
    if input.dtype._kind < dtypes.FLOAT:
        input, other = input.to(dtypes.get_default_dtype()), other.to(dtypes.get_default_dtype())
    error = (input - other).abs()
    return close | (isfinite(error) & (error <= atol + (rtol * other).abs()))


@op(names=rules.unify_and_drop)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Return whether ``isclose`` holds everywhere."""
    return bool(isclose(input.detach(), other.detach(), rtol, atol, equal_nan).all())


@op(names=rules.nameless)
def equal(input: Tensor, other: Tensor) -> bool:
    """Return whether two tensors have the same sizes, names and elements."""
    return (input.shape, input._names) == (other.shape, other._names) and bool(
        eq(input, other).all()
    )


@pointwise(
    ANY,
    grads={
        "input": lambda grad, condition: _where(condition, grad, 0),
        "other": lambda grad, condition: _where(condition, 0, grad),
    },
)
def _where(condition: Array, input: Array, other: Array) -> Array:
    return prims.where(condition, input, other)


@op(forms=FUNCTION, names=lambda use: () if use["input"] is None else rules.unify(use))
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """Take ``input`` where ``condition`` holds, else ``other``; alone, return where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    for value, beside in ((input, other), (other, input)):
        if isinstance(beside, Tensor) and not beside._layout.dtype.is_floating_point:
            elementwise.check_operand_fits("where", value, beside)
    return _where(condition.bool() if condition.dtype is dtypes.uint8 else condition, input, other)


Tensor.where = lambda self, condition, other: where(condition, self, other)  # type: ignore


@op(inplace=True, elementwise=True)
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """Return ``input`` with ``value`` wherever ``mask`` holds."""
    dtype = input.dtype
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(f"masked_fill: value must be 0-d, but has {value.ndim} dims")
        if dtype.is_complex or not value.dtype.is_complex:
            return _where(mask, value.to(dtype), input).contiguous()
    value = elementwise.as_number("masked_fill", value)
    elementwise.check_fits("masked_fill", value, dtype)
    convert: Any = (bool, int, float, complex)[dtype._kind]
    return _where(mask, convert(value if dtype.is_complex else value.real), input).contiguous()


def _split_ties(grad: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return _where(loses, 0, _where(ties, grad / 2, grad))


@pointwise(
    _COMPARABLE,
    tensors=BOTH,
    grads={
        "input": lambda grad, input, other: _split_ties(grad, input < other, input == other),
        "other": lambda grad, input, other: _split_ties(grad, input > other, input == other),
    },
)
def maximum(input: Array, other: Array) -> Array:
    """Return the larger of each pair, or NaN if either is."""
    return prims.maximum(input, other)


@pointwise(
    _COMPARABLE,
    tensors=BOTH,
    grads={
        "input": lambda grad, input, other: _split_ties(grad, input > other, input == other),
        "other": lambda grad, input, other: _split_ties(grad, input < other, input == other),
    },
)
def minimum(input: Array, other: Array) -> Array:
    """Return the smaller of each pair, or NaN if either is."""
    return prims.minimum(input, other)


def _route(grad: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
    return _where(is_first, grad, 0), _where(is_first, 0, grad)


@pointwise(
    _COMPARABLE,
    tensors=BOTH,
    grads={BOTH: lambda grad, input, other: _route(grad, (input >= other) | isnan(other))},
)
def fmax(input: Array, other: Array) -> Array:
    """Return the larger of each pair; NaN loses to any number."""
    return prims.where((input >= other) | (other != other), input, other)


@pointwise(
    _COMPARABLE,
    tensors=BOTH,
    grads={BOTH: lambda grad, input, other: _route(grad, (input <= other) | isnan(other))},
)
def fmin(input: Array, other: Array) -> Array:
    """Return the smaller of each pair; NaN loses to any number."""
    return prims.where((input <= other) | (other != other), input, other)


def _check_same_dtype(input: Layout, values: Layout) -> None:
    if input.dtype is not values.dtype:
        raise RuntimeError(f"heaviside: input is {input.dtype}, but values is {values.dtype}")


@pointwise(
    _COMPARABLE,
    tensors=("input", "values"),
    check=_check_same_dtype,
    grads={
        "input": no_slope,
        "values": lambda grad, input: _where(input == 0, grad, 0),
    },
    inplace=True,
)
def heaviside(input: Array, values: Array) -> Array:
    """Return 1 where ``input`` is positive, ``values`` where it is zero, and else 0."""
    zero = prims.constant(input, 0)
    return prims.where(input == zero, values, prims.cast(input > zero, prims.dtype_of(input)))


def _clamp_by_input(grad: Tensor, input: Tensor, min: Any, max: Any) -> Tensor:
    if min is not None:
        grad = _where(input >= min, grad, 0)
    return grad if max is None else _where(input <= max, grad, 0)


def _clamp_by_min(grad: Tensor, input: Tensor, min: Tensor, max: Any) -> Tensor:
    return _where(input < min if max is None else (input < min) & (min < max), grad, 0)


def _clamp_by_max(grad: Tensor, input: Tensor, min: Any, max: Tensor) -> Tensor:
    return _where(input > max if min is None else (input > max) | (max < min), grad, 0)


@pointwise(ORDERED, grads={"input": _clamp_by_input, "min": _clamp_by_min, "max": _clamp_by_max})
def _clamp(input: Array, min: Array = None, max: Array = None) -> Array:
    if min is not None:
        input = prims.maximum(input, min)
    return input if max is None else prims.minimum(input, max)


@op(inplace=FUNCTION | METHOD, aliases=["clip"], elementwise=True)
def clamp(
    input: Tensor, min: Tensor | Number | None = None, max: Tensor | Number | None = None
) -> Tensor:
    """Limit each element to the range from ``min`` to ``max``."""
    if min is None and max is None:
        raise RuntimeError("clamp: at least one of min and max must be given")
    elementwise.check_operand_fits("clamp", min, input)
    elementwise.check_operand_fits("clamp", max, input)
    return _clamp(input, min, max)


@op(inplace=FUNCTION | METHOD, elementwise=True)
def clamp_min(input: Tensor, min: Tensor | Number) -> Tensor:
    """Raise each element to at least ``min``."""
    return clamp(input, min, None)


@op(inplace=FUNCTION | METHOD, elementwise=True)
def clamp_max(input: Tensor, max: Tensor | Number) -> Tensor:
    """Lower each element to at most ``max``."""
    return clamp(input, None, max)


@op(inplace=FUNCTION | METHOD, elementwise=True)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, by default with zero and the dtype's extremes."""
    if input.dtype._kind < dtypes.FLOAT:
        return input.clone()
    if input.dtype.is_complex:
        parts = (nan_to_num(part, nan, posinf, neginf) for part in (input.real, input.imag))
        return complex_numbers.complex__(*parts)
    limit = dtypes.finfo(input.dtype).max
    result = _where(isnan(input), 0.0 if nan is None else float(nan), input)
    result = _where(input == math.inf, limit if posinf is None else float(posinf), result)
    return _where(input == -math.inf, -limit if neginf is None else float(neginf), result)
