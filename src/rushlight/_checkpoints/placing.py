"""Decide where each storage of a checkpoint goes, from its saved location and ``map_location``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import devices, dtypes
from rushlight._ops.pickling import meta_storage
from rushlight._ops.storages import StorageBase, TypedStorage, handle
from rushlight._tensor.storage import Storage


def placed(
    read: Callable[[], Storage], dtype: dtypes.dtype, count: int, location: str, map_location: Any
) -> TypedStorage:
    """Return the storage to build tensors on. ``read`` is not called for one on ``meta``."""
    if not callable(map_location):
        device = _device_for(location, map_location)
        if device is devices.META:
            return handle(meta_storage(dtype, count), dtype)
        return handle(read(), dtype).to(device=device)
    storage = handle(read())
    chosen = map_location(storage, location)
    if chosen is None:
        chosen = storage.to(device=_usable(location))
    if not isinstance(chosen, StorageBase) or chosen.nbytes() != storage.nbytes():
        raise TypeError("load: a map_location function must return its storage, a copy, or None")
    return handle(chosen._storage, dtype)


def _device_for(location: str, map_location: Any) -> devices.device:
    if isinstance(map_location, dict):
        return _usable(map_location.get(location, location))
    return _usable(location) if map_location is None else devices.parse(map_location)


def _usable(location: str) -> devices.device:
    try:
        return devices.parse(location)
    except RuntimeError:
        raise RuntimeError(
            f"load: a tensor belongs on device {location!r:.40}, which is not available; "
            "pass map_location='cpu'"
        ) from None
