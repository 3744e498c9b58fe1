"""Read a checkpoint, in the zip format or the one before it. By default no code in it runs."""

from __future__ import annotations

import codecs
import collections
import contextlib
import functools
import io
import os
import pickle
import struct
import sys
import zipfile
from collections.abc import Callable
from mmap import ACCESS_COPY
from typing import IO, Any

import numpy as np

from rushlight._core import devices, dtypes
from rushlight._core.refcounts import PrivateMap
from rushlight._ops.pickling import storage_on
from rushlight._ops.storages import TypedStorage
from rushlight._tensor import host, mapping
from rushlight._tensor.storage import EXPORTED, Storage
from rushlight._tensor.tensor import Tensor, detached
from rushlight.serialization import _dim_names, _names, _rebuilding
from rushlight.serialization._placing import placed

_CHUNK = 1 << 22  # Reading in pieces avoids a second copy of a large storage.
_LEGACY_MAGIC = _names.LEGACY_MAGIC.to_bytes(10, "little")
_ZIP_MAGIC = b"PK\x03\x04"
_OPENINGS = (_ZIP_MAGIC, pickle.dumps(_names.LEGACY_MAGIC, 2))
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
    others, or a function of a storage and its location. With ``mmap`` the file is mapped, not
    read: tensors can be written, and the file does not change.
    """
    if pickle_module not in (None, pickle):
        raise NotImplementedError("load: the only supported pickle_module is pickle")
    if isinstance(f, (str, os.PathLike)) and os.fspath(f).endswith(".safetensors"):
        return _load_safetensors(f, map_location)
    if mmap and not isinstance(f, (str, os.PathLike)):
        raise ValueError("load: mmap=True needs a path, not a file object")
    safe = pickle_module is None if weights_only is None else weights_only
    options = {"encoding": "utf-8", **pickle_load_args}

    def unpickle(
        file: IO[bytes], find_storage: Callable[..., TypedStorage], known: Any = _rebuilding.BY_NAME
    ) -> Any:
        def resolve(saved_id: Any) -> Any:
            # The old format also lists each module's class this way, beside its source text.
            return saved_id[1] if saved_id[0] == "module" else find_storage(*saved_id[1:])

        unpickler = (_SafeUnpickler if safe else _Unpickler)(file, **options)
        unpickler.known = known
        unpickler.persistent_load = resolve  # type: ignore
        return unpickler.load()

    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(f, "rb")) if isinstance(f, (str, os.PathLike)) else f
        if not hasattr(file, "seek"):
            raise AttributeError(
                f"load: expected a path or a seekable file, not {type(f).__name__}"
            )
        what = getattr(file, "name", "the file")
        position, start = file.tell(), file.read(256)
        file.seek(position)
        if not start:
            raise EOFError(f"load: {what} is empty")
        try:
            if start.startswith(_ZIP_MAGIC):
                return _load_zip(file, unpickle, map_location, bool(mmap))
            if _LEGACY_MAGIC in start[:32]:
                if mmap:
                    raise RuntimeError(f"load: {what} is in the old format, so cannot be mapped")
                return _load_legacy(_WholeReads(file), unpickle, map_location)
            if any(each.startswith(start) for each in _OPENINGS):
                raise EOFError("it ends too early")
        except (zipfile.BadZipFile, EOFError) as error:
            raise RuntimeError(f"load: {what} is truncated or damaged: {error}") from None
        raise pickle.UnpicklingError(
            f"load: {what} is not a checkpoint written by save(): {_what_it_is(start)}"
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


def _what_it_is(start: bytes) -> str:
    """Name the usual results of a download that went wrong."""
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "it is a web page; a download may have saved that in place of the file"
    return f"it starts with {start[:32]!r}"


def _load_zip(
    file: IO[bytes], unpickle: Callable[..., Any], map_location: Any, mapped: bool
) -> Any:
    with zipfile.ZipFile(file) as archive:
        records = _records(archive)
        memory = PrivateMap(file.fileno(), 0, access=ACCESS_COPY) if mapped else None
        found: dict[str, TypedStorage] = {}

        def find_storage(dtype: dtypes.dtype, key: str, location: str, count: int) -> TypedStorage:
            if key not in found:
                info = records.get(f"data/{key}")
                if info is None or not 0 <= count * dtype.itemsize <= info.file_size:
                    raise EOFError(f"storage {key} does not have its {count} elements")
                read = functools.partial(_read_record, archive, info, memory, dtype, count)
                found[key] = placed(read, dtype, count, location, map_location)
            return found[key]

        pickled = io.BytesIO(archive.read(records["data.pkl"]))
        if _dim_names.RECORD not in records:
            return unpickle(pickled, find_storage)
        names = _dim_names.Reader(archive.read(records[_dim_names.RECORD]))
        named = {path: names.naming(each) for path, each in _rebuilding.PLAIN_TENSORS.items()}
        obj = unpickle(pickled, find_storage, _rebuilding.BY_NAME | named)
        names.finish()
        return obj


def _records(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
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
    return records


def _read_record(
    archive: zipfile.ZipFile,
    info: zipfile.ZipInfo,
    memory: PrivateMap | None,
    dtype: dtypes.dtype,
    count: int,
) -> Storage:
    with archive.open(info) as member:  # This checks the record's header, and reads no further.
        if memory is None or info.compress_type != zipfile.ZIP_STORED:
            elements = np.empty(count, dtype._numpy)
            _fill(elements, _WholeReads(member))
            return storage_on(elements, dtype)
    name_and_extra = struct.unpack_from("<26xHH", memory, info.header_offset)
    start = info.header_offset + 30 + sum(name_and_extra)
    if start + count * dtype.itemsize > len(memory):
        raise EOFError(f"{info.filename} runs past the end")
    return mapping.storage_in(memory, start, count, dtype)


def _load_legacy(file: _WholeReads, unpickle: Callable[..., Any], map_location: Any) -> Any:
    found: dict[str, Any] = {}

    def find_storage(
        dtype: dtypes.dtype, key: str, location: str, count: int, view: Any
    ) -> TypedStorage:
        if view is not None:
            raise NotImplementedError(
                "load: views of storages, from PyTorch 0.4, are not supported"
            )
        if key not in found:
            blank = functools.partial(storage_on, np.empty(count, dtype._numpy), dtype)
            found[key] = placed(blank, dtype, count, location, map_location)
            found[key]._unread = True  # The bytes come after the pickle.
        return found[key]

    _magic, _version, _machine, obj, keys = (unpickle(file, find_storage) for _ in range(5))
    if sorted(keys) != sorted(found):
        raise EOFError("the storages are not those that the tensors name")
    for key in keys:
        saved = found[key]
        if struct.unpack("<q", file.read(8)) != (saved.size(),):
            raise EOFError(f"storage {key} does not have its {saved.size()} elements")
        if saved.device is devices.META:
            file.seek(saved.nbytes(), os.SEEK_CUR)
        elif saved.is_cuda:
            _fill(elements := np.empty(saved.size(), saved.dtype._numpy), file)
            saved._storage.value = host.adopt(elements, saved.device)._storage.value
        else:
            _fill(saved._storage.export(saved._flat()._layout, EXPORTED), file)
    return obj


def _load_safetensors(path: str | os.PathLike[str], map_location: Any) -> dict[str, Tensor]:
    import safetensors

    with open(path, "rb") as file:
        contents = file.read()
    try:
        entries = safetensors.deserialize(contents)
    except safetensors.SafetensorError as error:
        raise RuntimeError(
            f"load: {path} is not a whole safetensors file ({error}): {_what_it_is(contents[:256])}"
        ) from None
    tensors = {}
    for name, entry in sorted(entries, key=lambda pair: pair[0]):
        if (dtype := _names.SAFETENSORS_DTYPES.get(entry["dtype"])) is None:
            raise NotImplementedError(f"load: {name} has the unsupported dtype {entry['dtype']}")
        elements = np.frombuffer(entry["data"], dtype._numpy)
        read = functools.partial(storage_on, elements, dtype)
        storage = placed(read, dtype, len(elements), "cpu", map_location)
        tensors[name] = detached(storage._flat().view(entry["shape"]))
    return tensors


def _fill(elements: np.ndarray, file: _WholeReads) -> None:
    memory = elements.view(np.uint8).data
    for start in range(0, len(memory), _CHUNK):
        memory[start : start + _CHUNK] = file.read(min(len(memory) - start, _CHUNK))


class _Unpickler(pickle.Unpickler):
    known: dict[str, Any]  # What stands in for PyTorch's functions and classes.

    def find_class(self, module: str, name: str) -> Any:
        if known := self.known.get(f"{module}.{name}"):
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
    known: dict[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        allowed = self.known | _PLAIN_DATA | _names.allowed_by_user()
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
