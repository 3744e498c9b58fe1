"""Ops that make tensors from sizes, numbers and host data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._backends.cuda import driver
from rushlight._core import devices, dtypes, dynamic, formats, prims, shapes
from rushlight._core.graph import Operand
from rushlight._core.layout import strided
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, integers
from rushlight._names import rules
from rushlight._ops import elementwise
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor import host
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Number, Tensor, on_storage


def build(
    make: Callable[[dtypes.dtype, devices.device], Tensor],
    fallback: dtypes.dtype | None = None,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    layout: formats.layout | None = None,
    pin_memory: bool | None = False,
) -> Tensor:
    """Handle the keywords that every factory takes. Pinning means nothing without a GPU."""
    if layout not in (None, formats.strided):
        raise NotImplementedError(f"only strided tensors are supported, not {layout}")
    result = make(
        dtypes.parse(dtype, fallback or dtypes.get_default_dtype()), devices.parse(device)
    )
    if pin_memory and driver.probe()[0]:
        result = result.pin_memory()
    return result.requires_grad_() if requires_grad else result


def like(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """Return factory keywords, with the dtype and device of ``input`` where none are given."""
    given = {name: value for name, value in options.items() if value is not None}
    return {"dtype": input._layout.dtype, "device": input._layout.device} | given


def factory_rule(
    *numbers: Operand, shape: Shape, dtype: dtypes.dtype, device: devices.device, via: dtypes.dtype
) -> Signature:
    """The rule of a formula of numbers alone, which it reads as ``via``."""
    return Signature(shape, dtype, [via] * len(numbers), options={}, device=device)


@formula(factory_rule, widens=False)
def _full(value: Array) -> Array:
    return value


@op(forms=FUNCTION, names=rules.new)
def full(size: Sequence[int], fill_value: Number | Tensor, **options: Any) -> Tensor:
    """Return a tensor with every element set to ``fill_value``."""
    value = fill_value.item() if isinstance(fill_value, Tensor) else fill_value
    value = elementwise.as_number("full", value)
    return _filled(integers(size), value, dtypes.of_number(type(value)), options)


def _filled(shape: Shape, value: Number, fallback: dtypes.dtype | None, options: Any) -> Tensor:
    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        elementwise.check_fits("full", value, dtype)
        return _full(value, shape=shape, dtype=dtype, device=device, via=dtype)

    return build(make, fallback, **options)


def sizes_of(sizes: tuple[Any, ...], options: dict[str, Any]) -> Shape:
    """Return sizes that were passed one by one, as a sequence, or as ``size=``."""
    if not sizes and "size" not in options:
        raise TypeError("the sizes of the new tensor are missing; pass () for a 0-d one")
    return integers(options.pop("size", sizes))


@op(forms=FUNCTION, names=rules.new)
def zeros(*size: Any, **options: Any) -> Tensor:
    """Return a tensor of zeros."""
    return _filled(sizes_of(size, options), 0, None, options)


@op(forms=FUNCTION, names=rules.new)
def ones(*size: Any, **options: Any) -> Tensor:
    """Return a tensor of ones."""
    return _filled(sizes_of(size, options), 1, None, options)


@op(forms=FUNCTION, names=rules.new)
def empty(*size: Any, memory_format: formats.memory_format | None = None, **options: Any) -> Tensor:
    """Return a tensor whose contents are not specified."""
    result = zeros(*size, **options)
    if memory_format is not None:
        strides = formats.strides_for(memory_format, result._layout)
        result._layout = result._layout.restride(result.shape, strides)
    return result


@op(forms=FUNCTION, names=rules.new)
def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    """Return a tensor with the given strides, whose contents are not specified."""
    shape, strides = integers(size), integers(stride)
    if len(shape) != len(strides) or min(strides, default=0) < 0:
        raise RuntimeError(f"empty_strided: strides {strides} do not suit sizes {list(shape)}")
    result = zeros(strided(devices.META, dtypes.uint8, shape, strides).span, **options)
    result._layout = result._layout.restride(shape, strides)
    return result


@op(forms=FUNCTION, names=rules.new)
def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Any) -> Tensor:
    """Like ``empty``, with the dims lying in memory in the given order, outermost first."""
    shape, order = integers(size), integers(physical_layout)
    if sorted(order) != list(range(len(shape))):
        raise RuntimeError(f"empty_permuted: {list(order)} is not an order of {len(shape)} dims")
    steps = shapes.contiguous_strides([shape[dim] for dim in order])
    return empty_strided(shape, [steps[at] for at in shapes.inverse(order)], **options)


@op(forms=FUNCTION, names=rules.new)
def scalar_tensor(s: Number, **options: Any) -> Tensor:
    """Return a 0-d tensor, of the default dtype whatever the type of the number."""
    return _filled((), elementwise.as_number("scalar_tensor", s), None, options)


@op(forms=FUNCTION, names=rules.like)
def full_like(
    input: Tensor,
    fill_value: Number,
    *,
    memory_format: formats.memory_format | None = None,
    **options: Any,
) -> Tensor:
    """Return a tensor like ``input`` with every element set to ``fill_value``."""
    result = full(input._layout.shape, fill_value, **like(input, options))
    strides = formats.strides_for(memory_format or formats.preserve_format, input._layout)
    result._layout = result._layout.restride(input._layout.shape, strides)
    return result


@op(forms=FUNCTION, aliases=["empty_like"], names=rules.like)
def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """Return zeros like ``input``."""
    return full_like(input, 0, **options)


@op(forms=FUNCTION, names=rules.like)
def ones_like(input: Tensor, **options: Any) -> Tensor:
    """Return ones like ``input``."""
    return full_like(input, 1, **options)


def _add_new(name: str, factory: Callable[..., Tensor]) -> None:
    def new(input: Tensor, *args: Any, **options: Any) -> Tensor:
        return factory(*args, **like(input, options))

    new.__name__ = f"new_{name}"
    new.__doc__ = f"Like ``{name}``, with this tensor's dtype and device unless others are given."
    op(forms=METHOD, names=rules.copied if name == "tensor" else rules.new)(new)


@formula(factory_rule, takes_shape=True)
def _arange(start: Array, step: Array, *, shape: Shape) -> Array:
    return start + step * prims.cast(prims.iota(start, shape, 0), prims.dtype_of(start))


def _numbers(name: str, *values: Any) -> list[Any]:
    return [elementwise.as_number(name, x.item() if isinstance(x, Tensor) else x) for x in values]


def _check_steps(name: str, start: float, end: float, step: float) -> None:
    is_finite = all(isinstance(each, int) or math.isfinite(each) for each in (start, end))
    if not (is_finite and step and (end - start) * step >= 0):
        raise RuntimeError(f"{name}: step {step} does not lead from {start} to {end}")


@op(forms=FUNCTION, names=rules.new)
def arange(start: Any = None, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    """Return the numbers from ``start`` up to, but not including, ``end``."""
    if start is None or end is None:
        start, end = 0, start if end is None else end
    start, end, step = _numbers("arange", start, end, step)
    _check_steps("arange", start, end, step)
    whole = not any(isinstance(each, float) for each in (start, end, step))

    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        elementwise.check_kind("arange", dtype, elementwise.REALS.accepts)
        via = dtypes.float64 if dtype.is_floating_point else dtypes.int64
        length = _arange_length(start, end, step, whole or dtype is dtypes.int64)
        return _arange(start, step, shape=(length,), dtype=dtype, device=device, via=via)

    return build(make, dtypes.int64 if whole else None, **options)


def _arange_length(start: Any, end: Any, step: Any, in_integers: bool) -> int:
    if not in_integers:
        return math.ceil(min((end - start) / step, 2.0**63))  # A layout refuses what is too long.
    start, end, step = (x if isinstance(x, int) else int(x) for x in (start, end, step))
    if not step:
        raise ValueError(f"arange: step {step} is zero as an integer")
    return -((start - end) // step)


@op(forms=FUNCTION, names=rules.new)
def range__(start: Any, end: Any, step: Any = 1, **options: Any) -> Tensor:
    """Like ``arange``, but ``end`` is included, and the dtype is the default one."""
    start, end, step = _numbers("range", start, end, step)
    _check_steps("range", start, end, step)

    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        elementwise.check_kind("range", dtype, elementwise.REALS.accepts)
        via = dtypes.float64 if dtype.is_floating_point else dtypes.int64
        first, last, gap = (x if via is dtypes.float64 else int(x) for x in (start, end, step))
        _check_steps("range", first, last, gap)
        length = int(min((last - first) / gap, 2.0**63)) + 1
        return _arange(first, gap, shape=(length,), dtype=dtype, device=device, via=via)

    return build(make, **options)


@formula(factory_rule, takes_shape=True)
def _linspace(start: Array, end: Array, last: Array, *, shape: Shape) -> Array:
    at = prims.cast(prims.iota(start, shape, 0), prims.dtype_of(start))
    step = (end - start) / last
    # Each half counts from its own end, so that both ends are exact.
    return prims.where(at + at < last, start + step * at, end - step * (last - at))


def _ends_for(name: str, start: Any, end: Any, dtype: dtypes.dtype) -> tuple[Any, Any]:
    elementwise.check_kind(name, dtype, elementwise.NUMBERS.accepts)
    if isinstance(start + end, complex) and not dtype.is_complex:
        raise RuntimeError(f"{name}: complex ends do not fit {dtype}")
    return (math.trunc(start), math.trunc(end)) if dtype._kind < dtypes.FLOAT else (start, end)


@op(forms=FUNCTION, names=rules.new)
def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    """Return ``steps`` evenly spaced numbers from ``start`` to ``end``."""
    start, end = _numbers("linspace", start, end)
    shape = (dynamic.index(steps),)
    number = complex if isinstance(start + end, complex) else float

    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        ends = _ends_for("linspace", start, end, dtype)
        via = dtypes.complex128 if dtype.is_complex else dtypes.float64
        return _linspace(*ends, max(steps - 1, 1), shape=shape, dtype=dtype, device=device, via=via)

    return build(make, dtypes.of_number(number), **options)


@op(forms=FUNCTION, names=rules.new)
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    """Return ``base`` to the power of each of ``linspace(start, end, steps)``."""
    start, end, base = _numbers("logspace", start, end, base)
    number = complex if isinstance(start + end, complex) else float

    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        ends = _ends_for("logspace", start, end, dtype)
        via = dtypes.complex128 if dtype.is_complex else dtypes.float64
        return (base ** linspace(*ends, steps, dtype=via, device=device)).to(dtype)

    return build(make, dtypes.of_number(number), **options)


@formula(factory_rule, takes_shape=True)
def _eye(offset: Array, *, shape: Shape) -> Array:
    return prims.iota(offset, shape, 0) + offset == prims.iota(offset, shape, 1)


@op(forms=FUNCTION, names=rules.new)
def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """Return a matrix with ones on its diagonal and zeros elsewhere."""
    shape = integers((n, n if m is None else m))
    return build(
        lambda dtype, device: _eye(0, shape=shape, dtype=dtype, device=device, via=dtypes.int64),
        **options,
    )


@op(forms=FUNCTION, names=rules.copied)
def tensor(data: Any, **options: Any) -> Tensor:
    """Return a copy of a number, nested sequences, an array or a tensor."""
    if isinstance(data, Tensor):
        source = data.detach()
        options["device"] = options.get("device") or devices.chosen_default()
        return build(
            lambda dtype, device: source.to(device, dtype, copy=True), **like(data, options)
        )
    wanted = options.get("dtype")
    array = host.to_array(data, wanted and dtypes.parse(wanted, dtypes.float32))
    return build(lambda _, device: host.adopt(array, device), **options)


@op(forms=FUNCTION, names=rules.new)
def from_numpy(array: np.ndarray) -> Tensor:
    """Return a tensor that shares the memory of ``array``."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy: expected np.ndarray, not {type(array).__name__}")
    return host.share(array)


@op(forms=FUNCTION, names=rules.copied)
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Return ``data`` as a tensor, sharing its memory and history where that is possible."""
    device = devices.chosen_default() if device is None else device
    if isinstance(data, np.ndarray) and (dtype is None or data.dtype.name in dtypes.BY_NAME):
        data = host.share(data)
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


for _factory in (zeros, ones, empty, empty_strided, full, tensor):
    _add_new(_factory.__name__, _factory)


def _construct(cls: type[Tensor], *args: Any, device: Any = None) -> Tensor:
    """``Tensor(2, 3)`` takes sizes, ``Tensor([2, 3])`` takes data, and a tensor is aliased."""
    made = legacy(dtypes.get_default_dtype(), args, device)
    result = on_storage(made._storage, made._layout, cls)
    result._tracked, result._base = made._tracked, made._base
    result.__dict__.update(made.__dict__)
    return result


def legacy(dtype: dtypes.dtype, args: tuple[Any, ...], device: Any) -> Tensor:
    device = devices.parse(device, devices.CPU)  # These ignore the default device.
    if len(args) == 1 and isinstance(args[0], Tensor):
        return args[0][...]
    if len(args) == 1 and hasattr(args[0], "untyped"):  # A storage.
        return empty(0, dtype=dtype, device=args[0].device).set_(args[0])
    if len(args) == 1 and not isinstance(args[0], (int, np.integer, shapes.Size)):
        if not hasattr(args[0], "__len__"):
            raise TypeError(f"expected sizes or a sequence of data, not {type(args[0]).__name__}")
        return as_tensor(args[0], dtype=dtype, device=device)
    return empty(*args or (0,), dtype=dtype, device=device)


Tensor.__new__ = staticmethod(_construct)  # type: ignore
