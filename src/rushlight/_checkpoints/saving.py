"""Write a checkpoint: a zip file of one pickle, and of each storage's bytes under a key."""

from __future__ import annotations

import collections
import contextlib
import io
import os
import pickle
import struct
import sys
import types
import zipfile
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from rushlight._checkpoints import dim_names, names
from rushlight._core import devices, dtypes, formats
from rushlight._core.files import replacing
from rushlight._core.names import Names, describe
from rushlight._ops.pickling import raw_bytes
from rushlight._ops.storages import CLASS_NAMES, StorageBase, TypedStorage, handle
from rushlight._tensor.naming import set_names
from rushlight._tensor.storage import Storage
from rushlight._tensor.tensor import Tensor, detached, requires_grad
from rushlight.nn.parameter import Parameter

_ALIGNMENT = 64  # Of each record's bytes, so that a reader can map the file.


def save(
    obj: Any,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write ``obj`` to a path or a binary file, in a form that PyTorch also reads.

    A file already at the path is replaced only once the new one is complete.
    """
    if pickle_module is not pickle:
        raise NotImplementedError("save: the only supported pickle_module is pickle")
    is_path = isinstance(f, (str, os.PathLike))
    if not is_path and not hasattr(f, "write"):
        raise AttributeError(
            f"save(obj, f): f must be a path or have a write method, but is a {type(f).__name__}"
        )
    pickled = io.BytesIO()
    pickler = _Pickler(pickled, pickle_protocol, legacy=not _use_new_zipfile_serialization)
    pickler.dump(obj)
    write = _write_zip if _use_new_zipfile_serialization else _write_legacy
    destination: Any = f
    with replacing(destination) if is_path else contextlib.nullcontext(destination) as file:
        write(file, pickled.getvalue(), pickler)


@dataclass(frozen=True)
class _Global:
    """One of PyTorch's functions or classes, to be named in a pickle without being imported."""

    module: str
    name: str

    def __call__(self, *args: Any) -> NoReturn:
        raise NotImplementedError("pickle insists on a callable, but only a reader calls it")

    def __reduce__(self) -> str:
        return self.name


@dataclass(frozen=True)
class _Record:
    """How a file lists one storage."""

    key: str
    dtype: dtypes.dtype
    count: int


def _rebuilder(name: str) -> _Global:
    return _Global("torch._utils", f"_rebuild_{name}")


class _Pickler(pickle._Pickler):
    """The Python pickler, because the C one cannot write a name that it does not import."""

    write: Any
    memoize: Any

    def __init__(self, file: IO[bytes], protocol: int, legacy: bool) -> None:
        super().__init__(file, protocol)
        self.records: dict[Storage, _Record] = {}
        self.dim_names: list[Names | None] = []
        self._legacy = legacy
        self._id_suffix = (None,) if legacy else ()

    def save_reduce(self, rebuild: Any, *args: Any, obj: Any = None, **kwargs: Any) -> None:
        super().save_reduce(rebuild, *args, obj=obj, **kwargs)  # type: ignore[misc]
        # Only now, as a reader makes the tensors among a tensor's attributes before that tensor.
        # A Parameter takes the names of its data, which is listed.
        if type(rebuild) is _Global and isinstance(obj, Tensor) and not isinstance(obj, Parameter):
            self.dim_names.append(obj._names)

    def save_global(self, obj: Any, name: str | None = None) -> None:
        ours = name or obj.__qualname__
        module = obj.module if type(obj) is _Global else names.module_in_file(obj, ours)
        if module is None:
            super().save_global(obj, name)  # type: ignore[misc]
        else:
            self.write(pickle.GLOBAL + f"{module}\n{ours}\n".encode())
            self.memoize(obj)

    dispatch = pickle._Pickler.dispatch | {types.FunctionType: save_global}  # type: ignore

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        if not isinstance(obj, StorageBase):
            return None
        if obj.device is devices.META:
            raise NotImplementedError("save: a storage on the meta device has no data to save")
        record = self._record_of(obj._storage, obj._dtype)
        if isinstance(obj, TypedStorage) and obj.dtype is not record.dtype:
            raise RuntimeError(
                f"save: one storage cannot be saved as both {record.dtype} and {obj.dtype}"
            )
        storage_class = _Global("torch", CLASS_NAMES[record.dtype])
        return (
            "storage",
            storage_class,
            record.key,
            str(obj.device),
            record.count,
            *self._id_suffix,
        )

    def _record_of(self, storage: Storage, dtype: dtypes.dtype) -> _Record:
        """A file gives a storage one dtype: that of its first user, if that divides its size."""
        if storage not in self.records:
            nbytes = storage.value.layout.nbytes
            dtype = dtypes.uint8 if nbytes % dtype.itemsize else dtype
            self.records[storage] = _Record(str(len(self.records)), dtype, nbytes // dtype.itemsize)
        return self.records[storage]

    def reducer_override(self, obj: Any) -> Any:
        if obj is formats.strided:
            return _Global("torch.serialization", "_get_layout"), (repr(obj),)
        if not isinstance(obj, Tensor) or type(obj).__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        if self._legacy and obj._names:
            raise RuntimeError(
                f"save of {describe(obj._names, obj.shape)}: the legacy format has no place for "
                "dim names. Use the zip format, which is the default, or rename(None)."
            )
        state = obj.__getstate__()
        if isinstance(obj, Parameter):
            data = set_names(detached(obj), obj._names)
            arguments: Any = (data, requires_grad(obj), collections.OrderedDict())
            if state is None:
                return _rebuilder("parameter"), arguments
            return _rebuilder("parameter_with_state"), (*arguments, state)
        rebuild, plain = self._reduce_plain(obj)
        if type(obj) is Tensor and state is None:
            return rebuild, plain
        return _Global("torch._tensor", "_rebuild_from_type_v2"), (rebuild, type(obj), plain, state)

    def _reduce_plain(self, tensor: Tensor) -> tuple[_Global, tuple[Any, ...]]:
        layout = tensor._layout
        described = (layout.shape, layout.strides, requires_grad(tensor))
        if tensor.is_meta:
            return _rebuilder("meta_tensor_no_storage"), (layout.dtype, *described)
        dtype = self._record_of(tensor._storage, layout.dtype).dtype
        storage = handle(tensor._storage, dtype)
        arguments: tuple[Any, ...] = (storage, layout.offset, *described, collections.OrderedDict())
        if layout.dtype is dtype:
            return _rebuilder("tensor_v2"), arguments
        return _rebuilder("tensor_v3"), (*arguments, layout.dtype)


class _Stream:
    """Hides ``seek`` from zipfile, so that pipes, gzip files and files opened to append work."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.position = 0

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:  # An unbuffered file may take only a part.
            taken = self._file.write(rest)
            rest = rest[len(rest) if taken is None else taken :]
        self.position += len(data)
        return len(data)

    def flush(self) -> None:
        self._file.flush()


def _write_zip(file: IO[bytes], pickled: bytes, pickler: _Pickler) -> None:
    stream: Any = _Stream(file)
    with zipfile.ZipFile(stream, "w") as archive:

        def add(name: str, contents: Any) -> None:
            info = zipfile.ZipInfo(f"archive/{name}")
            large = len(contents) >= zipfile.ZIP64_LIMIT
            # The fixed header, the name, the padding field's own header, and a Zip64 field.
            header = 30 + len(info.filename) + 4 + 20 * large
            padding = -(stream.position + header) % _ALIGNMENT
            info.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=large) as member:
                member.write(contents)

        add("data.pkl", pickled)
        add("byteorder", sys.byteorder.encode())
        if any(pickler.dim_names):
            add(dim_names.RECORD, dim_names.encoded(pickler.dim_names))
        for storage, record in pickler.records.items():
            add(f"data/{record.key}", raw_bytes(storage).data)
        add("version", b"3\n")


def _write_legacy(file: IO[bytes], pickled: bytes, pickler: _Pickler) -> None:
    stream, records = _Stream(file), pickler.records
    machine = {"protocol_version": names.LEGACY_VERSION, "little_endian": True}
    for header in (names.LEGACY_MAGIC, names.LEGACY_VERSION, machine):
        stream.write(pickle.dumps(header, 2))
    stream.write(pickled + pickle.dumps([each.key for each in records.values()], 2))
    for storage, record in records.items():
        stream.write(struct.pack("<q", record.count))
        stream.write(raw_bytes(storage).data)
    stream.flush()
