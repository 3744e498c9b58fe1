"""Pickle what passes between a loader and its workers.

Plain pickle gives every view a copy of its whole storage, which for rows of a large dataset would
cost far more than the rows.
"""

from __future__ import annotations

import io
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._ops.pickling import checked_layout, raw_bytes, storage_on
from rushlight._tensor import mapping
from rushlight._tensor.naming import set_names
from rushlight._tensor.storage import Storage
from rushlight._tensor.tensor import Tensor, on_storage, requires_grad


def dumps(obj: Any, *, keep_views: bool) -> bytes:
    """Send each storage once if ``keep_views``, and else only the elements that a view shows."""
    file = io.BytesIO()
    pickler = _Pickler(file, 5)
    pickler.keep_views = keep_views
    pickler.dump(obj)
    return file.getvalue()


class _Pickler(ForkingPickler):
    keep_views: bool

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is Storage:
            if self.keep_views and mapping.is_between_processes(obj):
                return mapping.SharedContents(obj).by_descriptor()
            return _storage, (bytearray(raw_bytes(obj).data), obj.value.layout.dtype)
        if not isinstance(obj, Tensor) or type(obj).__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        if obj.is_meta:
            return NotImplemented
        is_part = obj.nbytes < obj._storage.value.layout.nbytes
        sent = obj.detach().clone() if is_part and not self.keep_views else obj
        layout = sent._layout
        geometry = (layout.dtype, layout.shape, layout.strides, layout.offset)
        arguments = (type(obj), sent._storage, geometry, requires_grad(obj), obj._names)
        return _tensor, arguments, obj.__getstate__()


def _storage(contents: bytearray, dtype: dtypes.dtype) -> Storage:
    return storage_on(np.frombuffer(contents, dtype._numpy), dtype)


def _tensor(
    cls: type[Tensor], storage: Storage, geometry: Any, needs_grad: bool, names: Any
) -> Tensor:
    tensor = on_storage(storage, checked_layout(storage, *geometry), cls)
    return set_names(tensor, names).requires_grad_(needs_grad)
