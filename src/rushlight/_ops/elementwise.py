"""Declare elementwise ops: the body is the formula, and promotion is named as a kind."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._core import devices, dtypes, shapes
from rushlight._core.dtypes import BOOL, COMPLEX, FLOAT, INTEGER
from rushlight._core.graph import Formula, Operand
from rushlight._core.layout import Layout
from rushlight._ops.table import Function, defaults_of, op
from rushlight._tensor import formulas
from rushlight._tensor.formulas import Recorder, Signature
from rushlight._tensor.tensor import Number, Tensor, requires_grad


class UnsupportedDtypeError(NotImplementedError):
    """An op has no kernel for a dtype. Some ops raise a plain ``RuntimeError`` for that."""


@dataclass(frozen=True)
class Promotion:
    """How the operands' common dtype gives the dtype computed in and the dtype returned."""

    accepts: tuple[int, ...] = (BOOL, INTEGER, FLOAT, COMPLEX)
    to_float: bool = False  # Integers and bools are computed in the default dtype.
    returns: Callable[[dtypes.dtype], dtypes.dtype] | None = None
    error: type[Exception] = UnsupportedDtypeError  # What PyTorch raises for the other kinds.


_FITS_EVERY_FLOAT = 65504
_NUMBERS = frozenset({int, float})
FIRST, BOTH = ("input",), ("input", "other")
ANY = Promotion()
NUMBERS = Promotion((INTEGER, FLOAT, COMPLEX))
ORDERED = Promotion((BOOL, INTEGER, FLOAT))
REALS = Promotion((INTEGER, FLOAT))
FLOATS = Promotion((FLOAT,))
BITS = Promotion((BOOL, INTEGER))
TO_FLOAT = Promotion(to_float=True)
REAL_TO_FLOAT = Promotion(ORDERED.accepts, to_float=True)
TO_BOOL = Promotion(returns=lambda _: dtypes.bool_)
ORDERED_TO_BOOL = Promotion(ORDERED.accepts, returns=TO_BOOL.returns)
TO_REAL = Promotion(returns=dtypes.dtype.to_real)


def pointwise(
    promotion: Promotion,
    *,
    lowered: bool = True,
    tensors: Sequence[str] = (),
    as_halves: Sequence[str] = (),
    check: Callable[..., None] | None = None,
    **declaration: Any,
) -> Callable[[Function], Callable[..., Tensor]]:
    """Declare an elementwise op from its formula; other keywords are those of ``op``.

    Every parameter is an operand. One named ``condition`` is a bool mask. Keyword-only ones are
    coefficients, which take the common dtype and have no say in it. Those named in ``tensors``
    may not be numbers. ``check`` gets what a rule gets, and raises if the op refuses it.
    Beside half tensors a number or 0-d tensor keeps float32's precision, unless it is named in
    ``as_halves`` and the op runs on the CPU: PyTorch's kernels there round some first.
    """

    def declare(function: Function) -> Callable[..., Tensor]:
        code, name = function.__code__, function.__name__.strip("_")
        count = code.co_argcount
        names = code.co_varnames[: count + code.co_kwonlyargcount]
        defaults = defaults_of(function)

        def rule(*operands: Operand) -> Signature:
            for parameter, operand in zip(names, operands):
                if operand is None and parameter not in defaults:
                    raise TypeError(f"{name}: {parameter} must be a Tensor or a number, not None")
                if parameter in tensors and not isinstance(operand, Layout):
                    raise TypeError(f"{name}: {parameter} must be a Tensor, not a number")
            if check:
                check(*operands)
            found = _signature(name, promotion, names, count, operands)
            if as_halves and all(x.device is devices.CPU for x in operands if type(x) is Layout):
                casts = zip(names, found.casts)
                found.casts = [found.dtype if label in as_halves else x for label, x in casts]
            return found

        def with_coefficients(*arrays: Any) -> Any:
            return function(*arrays[:count], **dict(zip(names[count:], arrays[count:])))

        def positional_rule(*operands: Operand) -> Signature:
            given = _bind(name, names, count, defaults, operands, {})
            found = rule(*given)
            found.casts = found.casts[: len(operands)]
            found.operands = found.operands and found.operands[: len(operands)]
            return found

        formula = with_coefficients if len(names) > count else function
        record = Recorder(Formula(name, formula, lowered), rule)

        @functools.wraps(function)
        def body(*args: Any, **kwargs: Any) -> Tensor:
            given = kwargs.values()
            if (
                tuple(kwargs) == names[count:]
                and len(args) == count
                and _NUMBERS.issuperset(map(type, given))
            ):
                return record(*args, *given)  # As optimizers call it, for each of their tensors.
            return record(*_bind(name, names, count, defaults, args, kwargs))

        body.is_lowered = lowered  # type: ignore[attr-defined]
        if all(default is None for default in defaults.values()):
            # Without keywords there is nothing to bind, once the rule has seen the operands.
            positional = Recorder(Formula(name, function, lowered), positional_rule)
            body.positional_form = positional.__call__  # type: ignore[attr-defined]
            declaration["recorder"] = positional
        declaration.setdefault("grads", {})
        return op(elementwise=True, **declaration)(body)

    return declare


def _bind(
    name: str,
    names: Sequence[str],
    count: int,
    defaults: dict[str, Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> list[Any]:
    rest = names[len(args) :]
    given = defaults | kwargs
    if len(args) > count or not set(kwargs) <= set(rest) <= set(given):
        raise TypeError(f"{name}: the arguments do not match ({', '.join(names)})")
    for parameter in names[count:]:
        value = given[parameter]
        if isinstance(value, Tensor) and (value._layout.rank or requires_grad(value)):
            raise TypeError(f"{name}: {parameter} must be a number, or a 0-d tensor without grad")
    return [*args, *(given[parameter] for parameter in rest)]


def _signature(
    name: str, promotion: Promotion, names: Sequence[str], count: int, operands: Sequence[Operand]
) -> Signature:
    voters = [each for label, each in zip(names[:count], operands) if label != "condition"]
    if len(voters) == 1 and not isinstance(voters[0], Layout):
        raise TypeError(f"{name}: input must be a Tensor, not a number")
    common = result_type(voters)
    check_kind(name, common, promotion.accepts, promotion.error)
    if promotion.to_float and common._kind < FLOAT:
        common = dtypes.get_default_dtype()
    for coefficient in operands[count:]:
        if coefficient is not None and result_type([coefficient])._kind > max(
            common._kind, INTEGER
        ):
            raise RuntimeError(f"{name}: a coefficient of this type does not suit {common} tensors")
    result = promotion.returns(common) if promotion.returns else common
    casts = [_cast(name, label, each, common, result) for label, each in zip(names, operands)]
    return broadcast_signature(operands, casts, result)


def _cast(
    name: str, label: str, operand: Operand, common: dtypes.dtype, result: dtypes.dtype
) -> dtypes.dtype:
    if label == "condition":
        if not isinstance(operand, Layout) or operand.dtype is not dtypes.bool_:
            raise RuntimeError(f"{name}: the condition must be a bool tensor")
        return dtypes.bool_
    is_scalar = not isinstance(operand, Layout) or (
        not operand.rank and operand.dtype is not common
    )
    # A scalar keeps its precision in half arithmetic, but is compared as a half.
    return dtypes.widened(common) if is_scalar and result is common else common


def broadcast_signature(
    operands: Sequence[Operand], casts: Sequence[dtypes.dtype | None], dtype: dtypes.dtype
) -> Signature:
    """Broadcast the operands, and lay the result out in memory as they are."""
    layouts = [each for each in operands if isinstance(each, Layout)]
    shape = shapes.broadcast(*(each.shape for each in layouts))
    if all(each.contiguous for each in layouts):
        return Signature(shape, dtype, casts)
    order = shapes.memory_order(shape, [each.expand(shape).strides for each in layouts])
    stored = tuple(shape[dim] for dim in order)
    strides = shapes.contiguous_strides(stored)
    return Signature(
        stored,
        dtype,
        casts,
        operands=[x.expand(shape).permute(order) if isinstance(x, Layout) else x for x in operands],
        seen_as=(shape, tuple(strides[dim] for dim in shapes.inverse(order))),
    )


def result_type(operands: Sequence[Operand]) -> dtypes.dtype:
    return dtypes.common_type(
        (1 + bool(each.rank), each.dtype)
        if isinstance(each, Layout)
        else (0, dtypes.of_number(each))
        for each in operands
        if each is not None
    )


def widened(tensor: Tensor) -> Tensor:
    """What is made of several ops computes half types in float32, as one op would."""
    return tensor.float() if tensor._layout.dtype.itemsize == 2 else tensor


def no_slope(grad: Tensor) -> Tensor:
    """The derivative of what is flat almost everywhere, which is zero rather than absent."""
    return grad.new_zeros(grad.shape)


def check_kind(
    name: str,
    dtype: dtypes.dtype,
    accepts: Sequence[int],
    error: type[Exception] = UnsupportedDtypeError,
) -> None:
    if dtype._kind not in accepts:
        raise error(f"{name} is not implemented for {dtype}")


def as_number(name: str, value: Any) -> Any:
    """Return a number, or the one in a 0-d tensor, as a Python number."""
    if isinstance(value, Tensor) and not value._layout.rank:
        return value.item()
    if value is None or isinstance(value, Tensor):
        raise TypeError(f"{name}: expected a number, not {type(value).__name__}")
    return formulas.number(value, name)


def check_operand_fits(name: str, value: Any, beside: Any) -> None:
    """Refuse a number that the dtype of the tensor ``beside`` it would wrap or make infinite."""
    if value is None or isinstance(value, Tensor) or not isinstance(beside, Tensor):
        return
    if type(value) is float and abs(value) <= _FITS_EVERY_FLOAT:
        return
    value, dtype = formulas.number(value, name), beside._layout.dtype
    if dtypes.of_number(type(value))._kind <= dtype._kind:
        check_fits(name, value, dtype)


def check_fits(name: str, value: Number, dtype: dtypes.dtype) -> None:
    """Refuse a number that would overflow when stored as ``dtype``."""
    if dtype._kind in (BOOL, COMPLEX) or value == 0:
        return
    low, high = _limits(dtype)
    real = value.real
    special = dtype.is_floating_point and isinstance(real, float) and not math.isfinite(real)
    if value.imag or not (special or low <= real <= high):
        raise RuntimeError(f"{name}: {value} cannot be converted to {dtype} without overflow")


@functools.cache
def _limits(dtype: dtypes.dtype) -> tuple[float, float]:
    limits = dtypes.finfo(dtype) if dtype.is_floating_point else dtypes.iinfo(dtype)
    return (limits.min if dtype.is_signed else -limits.max), limits.max
