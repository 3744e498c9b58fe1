"""Storages whose memory is a file's: mapped for this process alone, or shared with others."""

from __future__ import annotations

import mmap
import os
import sys
from typing import IO, Any

import numpy as np

from rushlight._core import devices, dtypes
from rushlight._core.graph import Value
from rushlight._core.layout import packed
from rushlight._core.refcounts import PrivateMap
from rushlight._runtime import barrier
from rushlight._tensor.storage import MAPPED, PINNED, Storage


class SharedMap(mmap.mmap):
    """A map that other processes can see. It keeps its file open, to pass it to them."""

    file: IO[bytes]

    def __del__(self) -> None:
        self.file.close()


def storage_in(memory: mmap.mmap, start: int, count: int, dtype: dtypes.dtype) -> Storage:
    """Return a storage on ``count`` elements of a map, from byte ``start``."""
    elements = np.ndarray((count,), dtype._numpy, memory, start)
    storage = Storage(Value(packed(devices.CPU, dtype, (count,)), elements))
    storage.sharing = MAPPED if isinstance(memory, PrivateMap) else PINNED
    return storage


def map_under(storage: Storage) -> Any:
    """Return the map that holds a storage's contents, or None."""
    base = getattr(storage.value.data, "base", None)
    return base if isinstance(base, (PrivateMap, SharedMap)) else None


def part_of_read_only(storage: Storage, part: range) -> Storage | None:
    """Return some bytes of a read-only map as a storage that is not linked to the whole.

    safetensors cuts each weight out of its file this way, and a link would rule out laziness.
    """
    memory, contents = map_under(storage), storage.value.data
    if memory is None or contents is None or contents.flags.writeable:
        return None
    start = contents.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
    return storage_in(memory, start + part.start, len(part), dtypes.uint8)


def shared_storage(file: IO[bytes], count: int, dtype: dtypes.dtype) -> Storage:
    """Return a storage that writes through to ``file``, which it takes over and extends to fit."""
    from multiprocessing.reduction import ForkingPickler

    nbytes = max(count * dtype.itemsize, 1)  # An empty map is not allowed.
    if os.fstat(file.fileno()).st_size < nbytes:
        file.truncate(nbytes)
    memory = SharedMap(file.fileno(), nbytes)
    memory.file = file
    ForkingPickler.register(SharedContents, SharedContents.by_descriptor)
    return storage_in(memory, 0, count, dtype)


class SharedContents:
    """A storage in shared memory. It pickles as bytes, but ``multiprocessing`` passes it on."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self._storage.read(self._storage.value.layout).tobytes(),)

    def by_descriptor(self) -> tuple[Any, ...]:
        if sys.platform == "win32":
            raise NotImplementedError(
                "on Windows a tensor in shared memory cannot be sent to another process; "
                "send its clone()"
            )
        from multiprocessing.reduction import DupFd

        whole, file = self._storage.value.layout, map_under(self._storage).file
        return _attach, (DupFd(file.fileno()), whole.numel, whole.dtype)


def _attach(descriptor: Any, count: int, dtype: dtypes.dtype) -> Storage:
    return shared_storage(open(descriptor.detach(), "r+b"), count, dtype)


def is_between_processes(storage: Storage) -> bool:
    return isinstance(map_under(storage), SharedMap)


def share_between_processes(storage: Storage) -> None:
    """Move a storage's contents into memory that other processes can map."""
    whole = storage.value.layout
    if whole.device is devices.META or is_between_processes(storage):
        return
    with barrier.lock:
        moved = shared_storage(_nameless_file(), whole.numel, whole.dtype)
        assert moved.value.data is not None
        moved.value.data[...] = storage.read(whole).reshape(-1)
        storage.value, storage.sharing = moved.value, PINNED


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("rushlight"), "r+b")
    import tempfile

    return tempfile.TemporaryFile()
