"""Run one call on NumPy arrays. Every other back end must agree with this one."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes, errors, prims
from rushlight._core.dynamic import hint
from rushlight._core.graph import Call, Operand, Value
from rushlight._core.layout import Layout

# Overflow and NaN are ordinary results. Running in a prepared context is far cheaper than
# entering np.errstate for each op.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")

# The layout of values whose data can be used as it is, and how to read any other.
_Reader = tuple[Layout | None, Callable[[Any], Any]]


def view(value: Value, layout: Layout) -> np.ndarray:
    """Return the elements that ``layout`` shows of a known value, without copying them."""
    data = value.data
    assert data is not None
    if layout is value.layout:
        return data
    dtype = layout.dtype._numpy
    if not layout.numel:
        return np.empty(layout.shape, dtype)
    start = layout.offset * dtype.itemsize
    return np.ndarray(layout.shape, dtype, data, start, layout.byte_strides)


def blank(layout: Layout) -> Value:
    """Return a known value whose contents do not matter."""
    return Value(layout, np.zeros([*map(hint, layout.shape)], layout.dtype._numpy))


def run(call: Call, inputs: Sequence[Any]) -> np.ndarray:
    """Return the result of a call whose inputs are known, in memory of its own."""
    kernel = call.kernel
    if kernel is None:
        kernel = call.kernel = _prepare(call)
    try:
        return _quiet.copy().run(kernel, inputs)
    except MemoryError:
        raise errors.out_of_memory(call.formula.name, call.result.nbytes) from None


def write(call: Call, inputs: Sequence[Any], destination: Value) -> None:
    """Carry out a write in ``destination``'s own memory."""
    assert call.target is not None
    result, destination.resident = run(call, inputs), None
    view(destination, call.target)[...] = result


def copy_of(value: Value) -> Value:
    try:
        return Value(value.layout, np.array(value.data))
    except MemoryError:
        raise errors.out_of_memory("copy", value.layout.nbytes) from None


def _prepare(call: Call) -> Callable[[Sequence[Any]], np.ndarray]:
    """Settle once everything about a call that does not depend on its data."""
    readers = [_reader(call, operand, cast) for operand, cast in zip(call.operands, call.casts)]
    produced = call.target or call.result
    shape, dtype, numpy_dtype = produced.shape, produced.dtype, produced.dtype._numpy
    options = call.options | ({"shape": shape} if call.formula.takes_shape else {})
    function = call.formula.function
    if options:
        function = functools.partial(function, **options)

    def kernel(inputs: Sequence[Any]) -> np.ndarray:
        arrays = []
        for (as_it_is, read), each in zip(readers, inputs):
            arrays.append(each.data if as_it_is and each.layout is as_it_is else read(each))
        result = raw = function(*arrays)
        if result.dtype is not numpy_dtype:
            result = prims.cast(result, dtype)
        if type(result) is not np.ndarray:
            result = np.array(result)  # NumPy makes scalars of 0-d results.
        if result.base is None and result.shape == shape:
            for array in arrays:
                if array is result:
                    break
            else:
                if result.flags.c_contiguous:
                    if result is raw and call.lowered and len(inputs) == len(readers) in (1, 2):
                        call.kernel = _unchecked(function, readers)
                    return result
        fresh = np.empty(shape, numpy_dtype)
        fresh[...] = result
        return fresh

    return kernel


def _unchecked(function: Callable[..., Any], readers: list[_Reader]) -> Callable[..., np.ndarray]:
    """A formula cannot branch on data, so a result that needed no mending once never will."""
    (first, read_first), (second, read_second) = readers[0], readers[-1]

    def of_one(inputs: Sequence[Any]) -> np.ndarray:
        (x,) = inputs
        return function(x.data if first and x.layout is first else read_first(x))

    def of_two(inputs: Sequence[Any]) -> np.ndarray:
        x, y = inputs
        return function(
            x.data if first and x.layout is first else read_first(x),
            y.data if second and y.layout is second else read_second(y),
        )

    return of_one if len(readers) == 1 else of_two


def _reader(call: Call, operand: Operand, cast: dtypes.dtype | None) -> _Reader:
    if operand is None or cast is None:
        return None, lambda absent: None
    wide = call.formula.reads_as(cast)
    if not isinstance(operand, Layout):
        if wide is cast and cast.is_floating_point and operand is not complex:
            return None, cast._numpy.type
        return None, lambda number: prims.cast(prims.cast(np.asarray(number), cast), wide)
    if operand.dtype is cast is wide and operand.numel:
        shape, dtype, strides = operand.shape, cast._numpy, operand.byte_strides
        start = operand.offset * cast.itemsize
        return operand, lambda value: np.ndarray(shape, dtype, value.data, start, strides)
    return None, lambda value: prims.cast(prims.cast(view(value, operand), cast), wide)
