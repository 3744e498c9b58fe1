"""Make tensors from NumPy arrays and Python data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._backends.cuda import memory
from rushlight._core import devices, dtypes, formats, prims
from rushlight._core.graph import Value
from rushlight._core.layout import Layout, packed
from rushlight._core.memo import memoized
from rushlight._core.refcounts import Span
from rushlight._runtime import barrier, recording
from rushlight._tensor.storage import EXPORTED
from rushlight._tensor.tensor import Tensor, on_value

_MAX_DEPTH = 64


@memoized
def _layout_for(device: devices.device, dtype: np.dtype, shape: tuple[int, ...]) -> Layout:
    return packed(device, dtypes.from_numpy(dtype), shape)


def adopt(
    array: np.ndarray, device: devices.device = devices.CPU, non_blocking: bool = False
) -> Tensor:
    """Return a tensor that takes over a new array, which nobody else may keep."""
    layout = _layout_for(device, array.dtype, array.shape)
    if device is devices.META:
        return on_value(recording.hollow(layout))
    recording.note_fresh(layout.nbytes)
    value = Value(layout, np.asarray(array, order="C"))
    if device._is_gpu:
        with barrier.lock:
            memory.send(value, non_blocking)
    return on_value(value)


def moved(tensor: Tensor, device: devices.device, non_blocking: bool = False) -> Tensor:
    """Return a copy on another device, with no history. Its dims keep their order in memory."""
    layout = tensor._layout
    stored = layout.permute(formats.dim_order(formats.preserve_format, layout))
    array = tensor._storage.read(stored)
    # An upload is a copy already, but small values and indices stay on the host as well.
    is_copied = device._is_gpu and not memory.stays_on_host(layout)
    copy = adopt(np.array(array, order="C", copy=None if is_copied else True), device, non_blocking)
    strides = formats.strides_for(formats.preserve_format, layout)
    copy._layout = copy._layout.restride(layout.shape, strides)
    return copy


def share(array: np.ndarray) -> Tensor:
    """Return a tensor on the memory of an array that others may go on using."""
    dtype = dtypes.from_numpy(array.dtype)
    if any(step < 0 or step % dtype.itemsize for step in array.strides):
        raise ValueError(
            f"from_numpy: strides {array.strides} are negative or not whole elements; "
            "pass a copy of the array"
        )
    whole = packed(devices.CPU, dtype, array.shape)
    layout = whole.restride(array.shape, [step // dtype.itemsize for step in array.strides])
    if layout.contiguous:
        value = Value(whole, array.view(np.ndarray))
    else:
        span = np.asarray(Span(array, layout.span * dtype.itemsize)).view(array.dtype)
        value = Value(packed(devices.CPU, dtype, span.shape), span)
    recording.note_fresh(layout.nbytes)
    tensor = on_value(value, layout)
    tensor._storage.sharing = EXPORTED
    return tensor


def to_array(data: Any, dtype: dtypes.dtype | None) -> np.ndarray:
    """Copy an array, a number or nested sequences into a new array, inferring as PyTorch does."""
    if isinstance(data, (np.ndarray, np.generic)):
        array = np.asarray(data)
        # NumPy's wider unsigned types have no counterpart, but can be converted.
        inferred = dtype if dtype and array.dtype.kind == "u" else dtypes.from_numpy(array.dtype)
    else:
        found: set[dtypes.dtype] = set()
        plain = _plain(data, found, 0)
        array = np.array(plain)
        inferred = dtypes.common_type((0, each) for each in found or [dtypes.get_default_dtype()])
        _check_range(array, dtype or inferred)
        if dtype is dtypes.int64 and array.dtype.kind == "f" and dtypes.int64 in found:
            array = np.array(plain, np.int64)  # Beside floats, large integers lost digits.
        elif array.dtype.kind in "uO":
            array = array.astype(np.float64)  # Python integers beyond 64 bits, asked for as floats.
    with np.errstate(all="ignore"):
        converted = prims.cast(array, dtype or inferred)
    return np.array(converted, order="C", copy=np.may_share_memory(converted, array) or None)


def _plain(data: Any, found: set[dtypes.dtype], depth: int) -> Any:
    """Return nested lists that NumPy can read, and add each element's dtype to ``found``."""
    if isinstance(data, Tensor):
        if data._layout.numel != 1:
            raise ValueError("only one-element tensors can be elements of a list; use stack()")
        found.add(data.dtype)
        return data._storage.read(data._layout).item()
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(dtypes.from_numpy(data.dtype))
        return data
    for number_type in (bool, int, float, complex):
        if isinstance(data, number_type):
            found.add(dtypes.of_number(number_type))
            return data
    if isinstance(data, (str, bytes)):
        raise TypeError(f"a tensor cannot hold {type(data).__name__} data")
    if isinstance(data, dict) or not hasattr(data, "__len__") or not hasattr(data, "__getitem__"):
        raise RuntimeError(f"could not infer a dtype for {type(data).__name__}")
    if depth >= _MAX_DEPTH:
        raise ValueError(f"too many dimensions: sequences are nested more than {depth} deep")
    return _plain_items(list(data), found, depth + 1)


def _plain_items(items: Sequence[Any], found: set[dtypes.dtype], depth: int) -> Any:
    types = set(map(type, items))
    if types <= {bool, int, float}:  # The usual row, with no work for each element.
        found.update(map(dtypes.of_number, types))
        return items
    return [_plain(item, found, depth) for item in items]


def _check_range(array: np.ndarray, dtype: dtypes.dtype) -> None:
    if array.dtype.kind == "c" and not dtype.is_complex:
        raise TypeError(f"complex numbers cannot be stored as {dtype}")
    if dtype._kind == dtypes.INTEGER and array.size:
        limits = np.iinfo(dtype._numpy)
        lowest = -limits.max if dtype is dtypes.uint8 else limits.min  # These wrap.
        low, high = np.array([array.min(), array.max()]).tolist()
        if not (lowest - 1 < low and high < limits.max + 1):
            raise RuntimeError(f"a value cannot be converted to {dtype} without overflow")
