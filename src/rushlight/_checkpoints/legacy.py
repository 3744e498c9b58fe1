"""Read the format before PyTorch 1.6: five pickles, and then each storage's length and bytes."""

from __future__ import annotations

import functools
import os
import struct
from typing import IO, Any

import numpy as np

from rushlight._checkpoints import names, rebuilding
from rushlight._checkpoints.placing import placed
from rushlight._checkpoints.reading import Request, WholeReads
from rushlight._core import devices, dtypes
from rushlight._ops.pickling import storage_on
from rushlight._ops.storages import TypedStorage
from rushlight._tensor import host
from rushlight._tensor.storage import EXPORTED

MAGIC = names.LEGACY_MAGIC.to_bytes(10, "little")


def load(file: IO[bytes], request: Request) -> Any:
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(start)
    source, declared = WholeReads(file, end - start), 0
    found: dict[str, Any] = {}

    def find_storage(dtype: dtypes.dtype, key: str, location: str, count: int) -> TypedStorage:
        nonlocal declared
        if key not in found:
            declared += count * dtype.itemsize
            if count < 0 or declared > source.left:
                raise EOFError(f"storage {key:.40} does not have its {count} elements")
            blank = functools.partial(storage_on, np.empty(count, dtype._numpy), dtype)
            found[key] = placed(blank, dtype, count, location, request.map_location)
            found[key]._unread = True  # The bytes come after the pickle.
        return found[key]

    _magic, _version, _machine, obj, keys = (
        request.unpickle(source, find_storage) for _ in range(5)
    )
    keys = [rebuilding.expect(key, str) for key in rebuilding.expect(keys, list)]
    if len(keys) != len(found) or set(keys) != found.keys():
        raise EOFError("the storages are not those that the tensors name")
    for key in keys:
        _read_storage(source, key, found[key])
    return obj


def _read_storage(source: WholeReads, key: str, saved: TypedStorage) -> None:
    if struct.unpack("<q", source.read(8)) != (saved.size(),):
        raise EOFError(f"storage {key:.40} does not have its {saved.size()} elements")
    if saved.device is devices.META:
        source.skip(saved.nbytes())
    elif saved.is_cuda:
        source.fill(elements := np.empty(saved.size(), saved.dtype._numpy))
        saved._storage.value = host.adopt(elements, saved.device)._storage.value
    else:
        source.fill(saved._storage.export(saved._flat()._layout, EXPORTED))
