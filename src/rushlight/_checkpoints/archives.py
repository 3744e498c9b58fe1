"""Read the zip format: one pickle, and a record of bytes for each storage."""

from __future__ import annotations

import functools
import io
import os
import struct
import sys
import zipfile
from mmap import ACCESS_COPY
from typing import IO, Any

import numpy as np

from rushlight._checkpoints import dim_names, limits, rebuilding
from rushlight._checkpoints.placing import placed
from rushlight._checkpoints.reading import Request, WholeReads
from rushlight._core import dtypes
from rushlight._core.refcounts import PrivateMap
from rushlight._ops.pickling import storage_on
from rushlight._ops.storages import TypedStorage
from rushlight._tensor import mapping
from rushlight._tensor.storage import Storage

MAGIC = b"PK\x03\x04"
_ENCRYPTED = 1
_BYTE_ORDER = sys.byteorder.encode()


def load(file: IO[bytes], request: Request, mapped: bool) -> Any:
    file_bytes = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        records = _records(archive, file_bytes)
        if request.is_safe:
            _check_sizes(records, file_bytes)
        if "byteorder" in records and _read(archive, records["byteorder"]) != _BYTE_ORDER:
            raise NotImplementedError("load: the file's byte order is not this machine's")
        memory = PrivateMap(file.fileno(), 0, access=ACCESS_COPY) if mapped else None
        found: dict[str, TypedStorage] = {}

        def find_storage(dtype: dtypes.dtype, key: str, location: str, count: int) -> TypedStorage:
            if key not in found:
                info = records.get(f"data/{key}")
                if info is None or not 0 <= count * dtype.itemsize <= info.file_size:
                    raise EOFError(f"storage {key:.40} does not have its {count} elements")
                read = functools.partial(_read_storage, archive, info, memory, dtype, count)
                found[key] = placed(read, dtype, count, location, request.map_location)
            return found[key]

        pickled = _read(archive, records["data.pkl"])
        source = WholeReads(io.BytesIO(pickled), len(pickled))
        if dim_names.RECORD not in records:
            return request.unpickle(source, find_storage)
        reader = dim_names.Reader(_read(archive, records[dim_names.RECORD]))
        named = {path: reader.naming(each) for path, each in rebuilding.PLAIN_TENSORS.items()}
        obj = request.unpickle(source, find_storage, rebuilding.BY_NAME | named)
        reader.finish()
        return obj


def _records(archive: zipfile.ZipFile, file_bytes: int) -> dict[str, zipfile.ZipInfo]:
    records = {info.filename.partition("/")[2]: info for info in archive.infolist()}
    if "data.pkl" not in records:
        raise RuntimeError("load: this zip file is not a checkpoint: it has no data.pkl")
    if "constants.pkl" in records:
        raise RuntimeError("load: this is a TorchScript archive, which is not supported")
    if sum(info.compress_size for info in records.values()) > file_bytes:
        raise EOFError("its records overlap, or run past its end")
    for name, info in records.items():
        is_short = info.compress_type == zipfile.ZIP_STORED and info.compress_size < info.file_size
        if is_short or not 0 <= info.header_offset < file_bytes or info.flag_bits & _ENCRYPTED:
            raise EOFError(f"record {name:.40} cannot be read")
        if not info.CRC:
            del info.CRC  # PyTorch can be told to skip checksums, and then writes zero.
    return records


def _check_sizes(records: dict[str, zipfile.ZipInfo], file_bytes: int) -> None:
    if any(
        x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in records.values()
    ):
        # Python unpacks the other methods with no regard for the declared size.
        raise limits.refusal("is compressed by a method other than deflate")
    storages = sum(info.file_size for name, info in records.items() if name.startswith("data/"))
    others = sum(info.file_size for info in records.values()) - storages
    limits.check_unpacked(storages, others, file_bytes)


def _read(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as member:
        return member.read(info.file_size)  # With no size it would unpack all that is there.


def _read_storage(
    archive: zipfile.ZipFile,
    info: zipfile.ZipInfo,
    memory: PrivateMap | None,
    dtype: dtypes.dtype,
    count: int,
) -> Storage:
    with archive.open(info) as member:  # This checks the record's header, and reads no further.
        if memory is None or info.compress_type != zipfile.ZIP_STORED:
            elements = np.empty(count, dtype._numpy)
            WholeReads(member, info.file_size).fill(elements)
            return storage_on(elements, dtype)
    name_and_extra = struct.unpack_from("<26xHH", memory, info.header_offset)
    start = info.header_offset + 30 + sum(name_and_extra)
    if start + count * dtype.itemsize > len(memory):
        raise EOFError(f"{info.filename} runs past the end")
    return mapping.storage_in(memory, start, count, dtype)
