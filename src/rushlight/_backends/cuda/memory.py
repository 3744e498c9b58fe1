"""Move a GPU tensor's value between the host and the device.

Such a value may be known as ``data``, as ``resident`` memory, or both. Small ones start on the host
and go to the device only when a plan reads them, so work on a few numbers launches nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._backends.cuda import driver
from rushlight._core import dtypes
from rushlight._core.counters import counts
from rushlight._core.graph import SMALL, Value
from rushlight._core.layout import Layout

_INDEX_BYTES = 2**20  # Integers up to this size stay on the host too, to be checked there.


def stays_on_host(layout: Layout) -> bool:
    is_index = layout.dtype._kind <= dtypes.INTEGER and layout.nbytes <= _INDEX_BYTES
    return is_index or layout.numel <= SMALL


def uploaded(value: Value, gpu: driver.Gpu) -> Any:
    """Return the value's memory on the device. A 0-d CPU tensor gets a copy for the occasion."""
    memory, layout = value.resident, value.layout
    if memory is None:
        assert value.data is not None
        counts["TransferToDevice"] += 1
        memory = gpu.allocate(layout.nbytes)
        gpu.upload(memory.ptr, value.data)()
    if layout.device._is_gpu:
        value.resident = memory
        if not stays_on_host(layout):
            value.data = None
    return memory


def send(value: Value, non_blocking: bool) -> None:
    """Put a new, large value on its device now, which is when PyTorch would run out of memory."""
    if value.layout.numel <= SMALL:
        return
    gpu, array = driver.gpu(value.layout.device), value.data
    assert array is not None
    uploaded(value, gpu)
    gpu.note_peaks()
    if not driver.is_locked(array):  # The driver has taken a copy.
        return
    if non_blocking:
        gpu.keep_until_read(array)
    else:
        gpu.stream.synchronize()


def fetch(value: Value) -> None:
    """Make ``data`` known, if the value is resident."""
    if value.data is None and value.resident is not None:
        whole = value.layout
        value.data = _download(value, 0, np.empty(whole.shape, whole.dtype._numpy))


def part_of(value: Value, layout: Layout) -> np.ndarray:
    """Return what a view shows of a resident value, and keep nothing on the host."""
    dtype = layout.dtype._numpy
    span = _download(value, layout.offset * dtype.itemsize, np.empty(layout.span, dtype))
    return np.ndarray(layout.shape, dtype, span, 0, layout.byte_strides)


def _download(value: Value, start: int, array: np.ndarray) -> np.ndarray:
    counts["TransferFromDevice"] += 1
    return driver.gpu(value.layout.device).download(value.resident.ptr + start, array)
