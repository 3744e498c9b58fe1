"""Tell which format a checkpoint is in, and say what is wrong with one that cannot be read."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import struct
import zipfile
import zlib
from typing import IO, Any

import numpy as np

from rushlight._checkpoints import archives, legacy, names
from rushlight._checkpoints.placing import placed
from rushlight._checkpoints.reading import Request
from rushlight._core import devices
from rushlight._ops.pickling import storage_on
from rushlight._tensor.tensor import Tensor, detached

_OPENINGS = (archives.MAGIC, pickle.dumps(names.LEGACY_MAGIC, 2))
_TRUNCATED = (zipfile.BadZipFile, zlib.error, EOFError)
# What pickle and zipfile raise on nonsense.
_NONSENSE = (
    *(LookupError, TypeError, ValueError, AttributeError),
    *(ArithmeticError, RecursionError, struct.error),
)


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
    ``add_safe_globals`` allows, at a cost in proportion to its size. ``map_location`` is a device,
    a dict from saved locations to others, or a function of a storage and its location. With
    ``mmap`` the file is mapped, not read: tensors can be written, and the file does not change.
    """
    if pickle_module not in (None, pickle):
        raise NotImplementedError("load: the only supported pickle_module is pickle")
    if isinstance(f, (str, os.PathLike)) and os.fspath(f).endswith(".safetensors"):
        return _load_safetensors(f, map_location)
    if mmap and not isinstance(f, (str, os.PathLike)):
        raise ValueError("load: mmap=True needs a path, not a file object")
    is_safe = pickle_module is None if weights_only is None else weights_only
    request = Request(map_location, is_safe, {"encoding": "utf-8", **pickle_load_args})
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
            return _load(file, start, what, request, bool(mmap))
        except _TRUNCATED as error:
            raise RuntimeError(f"load: {what} is truncated or damaged: {error!s:.200}") from None
        except _NONSENSE as error:
            if pickle_load_args or _may_run_users_code(request):
                raise
            raise pickle.UnpicklingError(f"load: {what} is damaged: {error!s:.200}") from error


def _load(file: IO[bytes], start: bytes, what: str, request: Request, mapped: bool) -> Any:
    if start.startswith(archives.MAGIC):
        return archives.load(file, request, mapped)
    if legacy.MAGIC in start[:32]:
        if mapped:
            raise RuntimeError(f"load: {what} is in the old format, so cannot be mapped")
        return legacy.load(file, request)
    if any(each.startswith(start) for each in _OPENINGS):
        raise EOFError("it ends too early")
    raise pickle.UnpicklingError(
        f"load: {what} is not a checkpoint written by save(): {_what_it_is(start)}"
    )


def _may_run_users_code(request: Request) -> bool:
    """Whether an exception may be the user's own, and so must stay as it is."""
    is_a_place = isinstance(request.map_location, (str, devices.device, dict, type(None)))
    return not (request.is_safe and is_a_place) or bool(names.get_safe_globals())


def _what_it_is(start: bytes) -> str:
    """Name the usual results of a download that went wrong."""
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "it is a web page; a download may have saved that in place of the file"
    return f"it starts with {start[:32]!r}"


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
        if (dtype := names.SAFETENSORS_DTYPES.get(entry["dtype"])) is None:
            raise NotImplementedError(f"load: {name} has the unsupported dtype {entry['dtype']}")
        elements = np.frombuffer(entry["data"], dtype._numpy)
        read = functools.partial(storage_on, elements, dtype)
        storage = placed(read, dtype, len(elements), "cpu", map_location)
        tensors[name] = detached(storage._flat().view(entry["shape"]))
    return tensors
