"""Storages as scripts and libraries see them, and the tensor methods that deal in them."""

from __future__ import annotations

import copy
import mmap
import operator
import os
import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from rushlight._core import devices, dtypes, shapes
from rushlight._core.layout import packed, strided
from rushlight._core.names import Names, unified
from rushlight._core.refcounts import PrivateMap
from rushlight._names import rules
from rushlight._names.use import Use
from rushlight._ops import factories, legacy, name_guard
from rushlight._ops.pickling import storage_on
from rushlight._ops.reading import address_of
from rushlight._ops.table import FUNCTION, METHOD, UNWATCHED, method, op
from rushlight._tensor import host, mapping, tape, writes
from rushlight._tensor.storage import EXPORTED, Storage
from rushlight._tensor.tensor import Tensor, VersionCounter, on_storage, requires_grad


def flat(storage: Storage, dtype: dtypes.dtype) -> Tensor:
    """Return a tensor of one dim over the whole of a storage."""
    whole = storage.value.layout
    return on_storage(storage, packed(whole.device, dtype, (whole.nbytes // dtype.itemsize,)))


def _reserve(storage: Storage, dtype: dtypes.dtype, count: int) -> None:
    """Grow a storage, if need be, to hold ``count`` elements."""
    flat(storage, dtype).resize_(count)


class StorageBase:
    """A handle on a storage, as a row of elements of one dtype."""

    _storage: Storage
    _dtype: dtypes.dtype
    is_sparse = False

    def _flat(self) -> Tensor:
        return flat(self._storage, self._dtype)

    def _like(self, storage: Storage) -> Any:
        return handle(storage, None if isinstance(self, UntypedStorage) else self._dtype)

    @property
    def is_cuda(self) -> bool:
        return self.device._is_gpu

    @property
    def device(self) -> devices.device:
        return self._storage.value.layout.device

    @property
    def _cdata(self) -> int:
        """Libraries tell storages apart by this."""
        return id(self._storage)

    def nbytes(self) -> int:
        return self._storage.value.layout.nbytes

    def element_size(self) -> int:
        return self._dtype.itemsize

    def size(self) -> int:
        return self.nbytes() // self._dtype.itemsize

    __len__ = size

    def data_ptr(self) -> int:
        """Return the address of the first byte. From then on, writes to it happen at once."""
        return address_of(flat(self._storage, dtypes.uint8))

    def untyped(self) -> UntypedStorage:
        return handle(self._storage)

    def tolist(self) -> list[Any]:
        return self._flat().tolist()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise RuntimeError("only an UntypedStorage can be sliced")
        return self._flat()[operator.index(index)].item()

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._flat()[index] = value

    def fill_(self, value: Any) -> Self:
        self._flat().fill_(value)
        return self

    def copy_(self, source: StorageBase, non_blocking: bool = False) -> Self:
        """Overwrite the bytes with those of a storage of the same size."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"copy_: {source.nbytes()} bytes do not fit {self.nbytes()}")
        flat(self._storage, dtypes.uint8).copy_(flat(source._storage, dtypes.uint8))
        return self

    def clone(self) -> Self:
        return self._like(self._flat().clone()._storage)

    __copy__ = clone

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        return self._like(copy.deepcopy(self._flat(), memo)._storage)

    def to(self, *, device: Any, non_blocking: bool = False) -> Self:
        if devices.parse(device) is self.device:
            return self
        return self._like(self._flat().to(device)._storage)

    def cpu(self) -> Self:
        return self.to(device="cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Self:
        return self.to(device="cuda" if device is None else device)

    def resizable(self) -> bool:
        return not self._storage.is_shared()

    def resize_(self, size: int) -> Self:
        """Grow to ``size`` elements. Shrinking would leave tensors outside, so is refused."""
        if size < self.size():
            raise NotImplementedError("resize_: shrinking a storage is not supported")
        _reserve(self._storage, self._dtype, size)
        return self

    def is_pinned(self) -> bool:
        return False

    def is_shared(self) -> bool:
        """Return whether other processes can see this memory."""
        return mapping.is_between_processes(self._storage)

    def share_memory_(self) -> Self:
        """Move the contents into memory that other processes can see."""
        mapping.share_between_processes(self._storage)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        getter = "untyped_storage" if isinstance(self, UntypedStorage) else "storage"
        return operator.methodcaller(getter), (self._flat(),)

    def __repr__(self) -> str:
        elements = ["..."] if self.device is devices.META else [f" {each}" for each in self]
        dtype = "" if isinstance(self, UntypedStorage) else f"dtype={self._dtype}, "
        summary = f"{type(self).__name__}({dtype}device={self.device}) of size {self.size()}"
        return "\n".join([*elements, f"[torch.storage.{summary}]"])


def _new_storage(size_or_data: Any, dtype: dtypes.dtype, device: Any) -> Storage:
    make = factories.tensor if hasattr(size_or_data, "__len__") else factories.empty
    return make(size_or_data, dtype=dtype, device=devices.parse(device, devices.CPU))._storage


def _creating(path: str, flags: int) -> int:
    """An opener that makes the file if it is missing, which mode ``r+`` alone does not."""
    return os.open(path, flags | os.O_CREAT, 0o600)


def _file_storage(filename: Any, shared: bool, count: int, dtype: dtypes.dtype) -> Storage:
    nbytes = count * dtype.itemsize
    if count <= 0:
        return _new_storage(count, dtype, None)
    try:
        if shared:
            return mapping.shared_storage(open(filename, "r+b", opener=_creating), count, dtype)
        with open(filename, "rb") as file:
            # Read-only, so that the first write to a storage gives it memory of its own.
            memory = PrivateMap(file.fileno(), nbytes, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"from_file: cannot map {nbytes} bytes of {filename}: {error}") from None
    return mapping.storage_in(memory, 0, count, dtype)


class UntypedStorage(StorageBase):
    """The bytes that a tensor and its views share. Make one from a size or a sequence."""

    __module__ = "rushlight.storage"
    _dtype = dtypes.uint8

    def __init__(self, size_or_data: Any = 0, /, *, device: Any = None) -> None:
        self._storage = _new_storage(size_or_data, dtypes.uint8, device)
        _untyped[self._cdata] = self

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """Map the start of a file. If ``shared``, writes reach the file, which is made to fit."""
        return handle(_file_storage(filename, shared, nbytes, dtypes.uint8))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        part = range(self.nbytes())[index]
        if part.step != 1:
            raise RuntimeError(f"a slice of a storage must have step 1, not {part.step}")
        if not part or self.device is devices.META:
            return UntypedStorage(len(part), device=self.device)
        return handle(self._part(part))

    def _part(self, part: range) -> Storage:
        if (unlinked := mapping.part_of_read_only(self._storage, part)) is not None:
            return unlinked
        layout = self._flat()._layout.restride((len(part),), (1,), part.start)
        return host.share(self._storage.export(layout, EXPORTED))._storage


class TypedStorage(StorageBase):
    """A storage seen as elements of ``dtype``. Make one from a size, a sequence or a storage."""

    __module__ = "rushlight.storage"

    def __init__(
        self,
        size_or_data: Any = 0,
        /,
        *,
        device: Any = None,
        dtype: dtypes.dtype | None = None,
        wrap_storage: UntypedStorage | None = None,
    ) -> None:
        self._dtype = dtypes.parse(dtype, dtypes.get_default_dtype())
        if wrap_storage is None:
            self._storage = _new_storage(size_or_data, self._dtype, device)
        else:
            self._storage = wrap_storage._storage

    @property
    def dtype(self) -> dtypes.dtype:
        return self._dtype


# By the id of their storages, so that one storage has one handle at a time.
_untyped: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


def handle(storage: Storage, dtype: dtypes.dtype | None = None) -> Any:
    """Return the public face of a storage, which is typed if ``dtype`` is given."""
    if dtype is not None:
        return TypedStorage(dtype=dtype, wrap_storage=handle(storage))
    made = object.__new__(UntypedStorage)
    made._storage = storage
    return _untyped.setdefault(id(storage), made)


class StorageType(type):
    """A class such as ``FloatStorage``, which makes typed storages and counts them as its own."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, **options: Any) -> TypedStorage:
        return TypedStorage(*args, dtype=cls.dtype, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype

    def from_file(cls, filename: Any, shared: bool = False, size: int = 0) -> TypedStorage:
        """Map the first ``size`` elements of a file."""
        return handle(_file_storage(filename, shared, size, cls.dtype), cls.dtype)

    def from_buffer(cls, buffer: Any, byte_order: str = "native") -> TypedStorage:
        """Return a copy of the elements in a buffer."""
        stored = np.frombuffer(buffer, cls.dtype._numpy.newbyteorder(byte_order))  # type: ignore
        return handle(storage_on(stored.astype(cls.dtype._numpy), cls.dtype), cls.dtype)


CLASS_NAMES = {dtype: name.replace("Tensor", "Storage") for dtype, name in legacy.NAMES.items()}
TYPES = {
    name: StorageType(name, (), {"dtype": dtype, "__module__": "rushlight"})
    for dtype, name in CLASS_NAMES.items()
}


@op(forms=FUNCTION, names=rules.nameless)
def is_storage(obj: object) -> bool:
    """Return whether ``obj`` is a storage."""
    return isinstance(obj, StorageBase)


@method
def untyped_storage(self: Tensor) -> UntypedStorage:
    """Return the bytes that this tensor is a view of."""
    return handle(self._storage)


@method
def storage(self: Tensor) -> TypedStorage:
    """Return the elements that this tensor is a view of."""
    return handle(self._storage, self.dtype)


@method
def storage_type(self: Tensor) -> StorageType:
    """Return the class, such as ``FloatStorage``, of this tensor's typed storage."""
    return TYPES[CLASS_NAMES[self.dtype]]


@method
def share_memory_(self: Tensor) -> Tensor:
    """Move the storage into memory that other processes can see. Ops on it then run at once."""
    mapping.share_between_processes(self._storage)
    return self


@method
def is_shared(self: Tensor) -> bool:
    """Return whether other processes can see this tensor's memory."""
    return mapping.is_between_processes(self._storage)


@op(forms=METHOD, names=rules.nameless)
def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Return whether both tensors have the same storage, sizes, strides and offset."""
    ours, theirs = ((x.shape, x.stride(), x.storage_offset()) for x in (input, tensor))
    return input._storage is tensor._storage and ours == theirs


def _names_after_set(use: Use) -> Names:
    """As ``copy_``, if the source is taken as it is. New sizes make new dims, like as_strided."""
    target, source, size = use["input"], use["source"], use["size"]
    names = use.of("source") if size is None else ()
    if not target._names:
        return names
    if size is None:
        size = (0,) if source is None else _shown_by(source, target).shape
    if shapes.integers(size) != target.shape:
        raise name_guard.RESIZED
    return unified(target._names, names)


@op(forms=METHOD, trap=UNWATCHED, names=_names_after_set)
def set_(
    input: Tensor,
    source: Tensor | StorageBase | None = None,
    storage_offset: int = 0,
    size: Any = None,
    stride: Any = None,
) -> Tensor:
    """Make this tensor a view of a storage, or of another tensor's; with none, make it empty."""
    shown = _shown_by(input.new_empty(0) if source is None else source, input)
    if tape.mode.enabled and (requires_grad(input) or requires_grad(shown)):
        raise RuntimeError("set_: autograd cannot follow this; call it under no_grad()")
    layout = shown._layout
    if size is not None:
        shape = shapes.integers(size)
        strides = shapes.integers(stride or shapes.contiguous_strides(shape))
        offset = operator.index(storage_offset)
        if len(shape) != len(strides) or min((offset, *strides)) < 0:
            raise RuntimeError(f"set_: strides {strides} and offset {offset} do not suit {shape}")
        layout = strided(layout.device, layout.dtype, shape, strides, layout.offset + offset)
        _reserve(shown._storage, layout.dtype, layout.numel and layout.offset + layout.span)
    elif storage_offset or stride is not None:
        raise TypeError("set_: an offset or strides need sizes too")
    version = input._version
    writes.bump_version(input)  # Whatever saved the old contents for backward is now stale.
    input._storage, input._layout, input._base = shown._storage, layout, None
    input._counter = VersionCounter()
    input._counter.version = version + 1
    return input


def _shown_by(source: Any, target: Tensor) -> Tensor:
    """Return what ``source`` shows, as a tensor of the dtype of ``target``."""
    if isinstance(source, StorageBase):
        source = flat(source._storage, getattr(source, "dtype", target.dtype))
    if not isinstance(source, Tensor):
        raise TypeError(f"set_: expected a tensor or a storage, not {type(source).__name__}")
    if (source.dtype, source.device) != (target.dtype, target.device):
        raise RuntimeError(
            f"set_: a source of {source.dtype} on {source.device} does not suit a tensor of "
            f"{target.dtype} on {target.device}"
        )
    return source


def from_file(
    filename: Any,
    shared: bool | None = None,
    size: int | None = 0,
    *,
    names: Any = None,
    **options: Any,
) -> Tensor:
    """Return a tensor on the first ``size`` elements of a file. If ``shared``, writes reach it."""

    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        storage = _file_storage(os.fspath(filename), bool(shared), size or 0, dtype)
        return flat(storage, dtype).to(device)

    result = factories.build(make, **options)
    result.names = names
    return result
