"""Read a checkpoint, in the zip format or the one before it. By default no code in it runs."""

from __future__ import annotations

import codecs
import collections
import contextlib
import io
import os
import pickle
import struct
import sys
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from rushlight._core import devices, dtypes
from rushlight._ops.pickling import meta_storage, storage_on
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor
from rushlight.serialization import _names, _rebuilding
from rushlight.serialization._rebuilding import SavedStorage

_CHUNK = 1 << 22  # Reading in pieces avoids a second copy of a large storage.
_LEGACY_MAGIC = _names.LEGACY_MAGIC.to_bytes(10, "little")
_PLAIN_DATA: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "_codecs.encode": codecs.encode,  # How protocol 2 spells bytes.
    **{f"builtins.{each.__name__}": each for each in (bytes, bytearray, complex, set, frozenset)},
}


def load(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Return the object that ``save``, or PyTorch's, wrote to a path or a binary file.

    Unless ``weights_only`` is False, the file may hold only tensors, plain data and what
    ``add_safe_globals`` allows. ``map_location`` is a device, a dict from saved locations to
    others, or a function of a storage and its location. With or without ``mmap``, all is read.
    """
    if pickle_module not in (None, pickle):
        raise NotImplementedError("load: the only supported pickle_module is pickle")
    if isinstance(f, (str, os.PathLike)) and os.fspath(f).endswith(".safetensors"):
        return _load_safetensors(f, map_location)
    safe = pickle_module is None if weights_only is None else weights_only
    options = {"encoding": "utf-8", **pickle_load_args}

    def unpickle(file: IO[bytes], find_storage: Callable[..., SavedStorage]) -> Any:
        unpickler = (_SafeUnpickler if safe else _Unpickler)(file, **options)
        unpickler.persistent_load = lambda saved_id: find_storage(*saved_id[1:])  # type: ignore
        return unpickler.load()

    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(f, "rb")) if isinstance(f, (str, os.PathLike)) else f
        if not hasattr(file, "seek"):
            raise AttributeError(
                f"load: expected a path or a seekable file, not {type(f).__name__}"
            )
        what = getattr(file, "name", "the file")
        position, start = file.tell(), file.read(32)
        file.seek(position)
        if not start:
            raise EOFError(f"load: {what} is empty")
        try:
            if start.startswith(b"PK\x03\x04"):
                return _load_zip(file, unpickle, map_location)
            if _LEGACY_MAGIC in start:
                return _load_legacy(_WholeReads(file), unpickle, map_location)
        except (zipfile.BadZipFile, EOFError) as error:
            raise RuntimeError(f"load: {what} is truncated or damaged: {error}") from None
        raise pickle.UnpicklingError(
            f"load: {what} is not a checkpoint written by save(); it starts with {start!r}"
        )


class _WholeReads:
    """Raises EOFError where a file would return less than was asked for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek = file.seek

    def read(self, size: int) -> bytes:
        if len(data := self._file.read(size)) < size:
            raise EOFError("it ends too early")
        return data

    def readline(self) -> bytes:
        line = self._file.readline()
        return line if line.endswith(b"\n") else line + self.read(1)


def _load_zip(file: IO[bytes], unpickle: Callable[..., Any], map_location: Any) -> Any:
    with zipfile.ZipFile(file) as archive:
        records = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if "data.pkl" not in records:
            raise RuntimeError("load: this zip file is not a checkpoint: it has no data.pkl")
        if "constants.pkl" in records:
            raise RuntimeError("load: this is a TorchScript archive, which is not supported")
        for info in records.values():
            if not info.CRC:
                del info.CRC  # PyTorch can be told to skip checksums, and then writes zero.
        if "byteorder" in records and archive.read(records["byteorder"]) != sys.byteorder.encode():
            raise NotImplementedError("load: the file's byte order is not this machine's")
        found: dict[str, SavedStorage] = {}

        def find_storage(dtype: dtypes.dtype, key: str, location: str, count: int) -> SavedStorage:
            if key not in found:
                info = records.get(f"data/{key}")
                if info is None or not 0 <= count * dtype.itemsize <= info.file_size:
                    raise EOFError(f"storage {key} does not have its {count} elements")
                found[key], elements = _allocate(dtype, count, location, map_location)
                if elements is not None:
                    with archive.open(info) as member:
                        _fill(elements, _WholeReads(member))
                found[key] = _mapped(found[key], location, map_location)
            return found[key]

        return unpickle(io.BytesIO(archive.read(records["data.pkl"])), find_storage)


def _load_legacy(file: _WholeReads, unpickle: Callable[..., Any], map_location: Any) -> Any:
    found: dict[str, tuple[SavedStorage, np.ndarray | None]] = {}

    def find_storage(
        dtype: dtypes.dtype, key: str, location: str, count: int, view: Any
    ) -> SavedStorage:
        if view is not None:
            raise NotImplementedError(
                "load: views of storages, from PyTorch 0.4, are not supported"
            )
        if key not in found:
            saved, elements = _allocate(dtype, count, location, map_location)
            saved._filled = False
            found[key] = _mapped(saved, location, map_location), elements
        return found[key][0]

    _magic, _version, _machine, obj, keys = (unpickle(file, find_storage) for _ in range(5))
    if sorted(keys) != sorted(found):
        raise EOFError("the storages are not those that the tensors name")
    for key in keys:
        saved, elements = found[key]
        whole = saved._storage.value.layout
        if struct.unpack("<q", file.read(8)) != (whole.numel,):
            raise EOFError(f"storage {key} does not have its {whole.numel} elements")
        if elements is None:
            file.seek(whole.nbytes, os.SEEK_CUR)
        else:
            _fill(elements, file)
    return obj


def _load_safetensors(path: str | os.PathLike[str], map_location: Any) -> dict[str, Tensor]:
    import safetensors

    with open(path, "rb") as file:
        try:
            entries = safetensors.deserialize(file.read())
        except safetensors.SafetensorError as error:
            raise RuntimeError(f"load: {path} is not a whole safetensors file: {error}") from None
    tensors = {}
    for name, entry in sorted(entries, key=lambda pair: pair[0]):
        if (dtype := _names.SAFETENSORS_DTYPES.get(entry["dtype"])) is None:
            raise NotImplementedError(f"load: {name} has the unsupported dtype {entry['dtype']}")
        tensor = host.adopt(np.frombuffer(entry["data"], dtype._numpy).reshape(entry["shape"]))
        tensors[name] = tensor.to(devices.parse(map_location))
    return tensors


def _allocate(
    dtype: dtypes.dtype, count: int, location: str, map_location: Any
) -> tuple[SavedStorage, np.ndarray | None]:
    """Return a storage, and the array to read its contents into unless it is on ``meta``."""
    if isinstance(map_location, dict):
        device = _usable(map_location.get(location, location))
    elif callable(map_location):
        device = devices.CPU
    else:
        device = _usable(location) if map_location is None else devices.parse(map_location)
    if device is devices.META:
        return SavedStorage(meta_storage(dtype, count)), None
    elements = np.empty(count, dtype._numpy)
    return SavedStorage(storage_on(elements, dtype)), elements


def _mapped(saved: SavedStorage, location: str, map_location: Any) -> SavedStorage:
    if callable(map_location):
        chosen = map_location(saved, location)
        if chosen is None:
            _usable(location)
        elif chosen is not saved:
            raise TypeError("load: a map_location function must return its storage, or None")
    return saved


def _usable(location: str) -> devices.device:
    try:
        return devices.parse(location)
    except RuntimeError:
        raise RuntimeError(
            f"load: a tensor belongs on device '{location}', which is not available; "
            "pass map_location='cpu'"
        ) from None


def _fill(elements: np.ndarray, file: _WholeReads) -> None:
    memory = elements.view(np.uint8).data
    for start in range(0, len(memory), _CHUNK):
        memory[start : start + _CHUNK] = file.read(min(len(memory) - start, _CHUNK))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if known := _rebuilding.BY_NAME.get(f"{module}.{name}"):
            return known
        ours = _names.our_module(module)
        try:
            return super().find_class(ours, name)
        except (ImportError, AttributeError) as error:
            if ours != module:
                error.add_note(f"The file needs {module}.{name}, which rushlight does not have.")
            raise


class _Opcodes(dict[int, Any]):
    def __missing__(self, opcode: int) -> Any:
        raise pickle.UnpicklingError(f"load: the file is damaged: {opcode} is no pickle opcode")


class _SafeUnpickler(pickle._Unpickler):
    """The Python unpickler, because the C one lets a file set any attribute of any object."""

    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        allowed = _rebuilding.BY_NAME | _PLAIN_DATA | _names.allowed_by_user()
        if path in allowed:
            return allowed[path]
        raise pickle.UnpicklingError(
            f"load: the file asks for {path}, which is not a supported tensor type or plain data, "
            "and could run code. If you trust the file, pass weights_only=False, or allow that "
            "one name with torch.serialization.add_safe_globals()."
        )

    def load_build(self) -> None:
        target = self.stack[-2]
        users = tuple(each for each in _names.allowed_by_user().values() if isinstance(each, type))
        if isinstance(target, Tensor) or not isinstance(target, (collections.OrderedDict, *users)):
            raise pickle.UnpicklingError(
                f"load: the file tries to set attributes of a {type(target).__name__}. "
                "If you trust the file, pass weights_only=False."
            )
        super().load_build()  # type: ignore[misc]

    dispatch = _Opcodes(pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build})
