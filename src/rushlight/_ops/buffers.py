"""Tensors on the memory of other Python objects."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rushlight._core import dtypes, errors
from rushlight._names import rules
from rushlight._ops import dlpack, factories, storages
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor


@op(forms=FUNCTION, names=rules.new)
def frombuffer(
    buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """Return a vector on ``count`` elements of a buffer, or on all, from the byte ``offset``."""
    dtype = dtypes.parse(dtype, dtypes.get_default_dtype())
    if not _is_buffer(buffer):
        raise ValueError(f"frombuffer: a {type(buffer).__name__} is not a buffer")
    array = np.frombuffer(buffer, dtype._numpy, operator.index(count), operator.index(offset))
    if not array.size:
        raise ValueError("frombuffer: the buffer, offset and count leave no elements")
    if array.flags.writeable:
        result = host.share(array)
    else:
        errors.warn("frombuffer: the buffer is not writable, so it is copied")
        result = host.adopt(array.copy())
    return result.requires_grad_() if requires_grad else result


def _is_buffer(obj: Any) -> bool:
    try:
        memoryview(obj).release()
    except TypeError:
        return False
    return True


def _shared(obj: Any, dtype: Any) -> Tensor | None:
    """Return a tensor on the memory of ``obj``, if it has any."""
    if isinstance(obj, Tensor):
        return obj
    if isinstance(obj, np.ndarray):
        return host.share(obj)
    if isinstance(obj, np.generic):
        return None
    if isinstance(obj, storages.StorageBase):
        return storages.flat(obj._storage, dtypes.parse(dtype, obj._dtype))
    if hasattr(obj, "__dlpack__"):
        return dlpack.from_dlpack(obj)
    return frombuffer(obj, dtype=dtype) if _is_buffer(obj) else None


@op(forms=FUNCTION, names=rules.copied)
def asarray(
    obj: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Return a tensor, array, buffer or sequence as a tensor, sharing memory where it can.

    ``copy=True`` always copies, and ``copy=False`` refuses to.
    """
    source = _shared(obj, dtype)
    if source is None:
        result = factories.tensor(obj, dtype=dtype, device=device)
    else:
        result = source.to(device=device, dtype=dtype, copy=bool(copy))
    if copy is not None and not copy and result is not source:
        raise ValueError(f"asarray: copy is False, but this {type(obj).__name__} must be copied")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()
