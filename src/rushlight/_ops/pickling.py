"""Tensors under ``pickle`` and ``copy``."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, shapes
from rushlight._core.graph import Value
from rushlight._core.layout import Layout, check_rank, packed, strided
from rushlight._core.names import Clash, checked
from rushlight._ops.table import method
from rushlight._runtime import recording
from rushlight._tensor import host, mapping
from rushlight._tensor.naming import set_names
from rushlight._tensor.storage import MAPPED, Storage
from rushlight._tensor.tensor import Tensor, detached, on_storage, on_value, requires_grad


def raw_bytes(storage: Storage) -> np.ndarray:
    """Return a view of a storage's whole contents, to be used at once and not written."""
    return storage.read(storage.value.layout).reshape(-1).view(np.uint8)


def storage_on(elements: np.ndarray, dtype: dtypes.dtype) -> Storage:
    """Return a storage that takes over a flat array, which nobody else may keep."""
    recording.note_fresh(elements.nbytes)
    return Storage(Value(packed(devices.CPU, dtype, elements.shape), elements))


def meta_storage(dtype: dtypes.dtype, count: int) -> Storage:
    return Storage(recording.hollow(packed(devices.META, dtype, (count,))))


def checked_layout(
    storage: Storage, dtype: dtypes.dtype, shape: Any, strides: Any, offset: Any
) -> Layout:
    """Return a layout read from outside, once it is known to stay inside ``storage``."""
    whole = storage.value.layout
    shape, strides, (offset,) = map(shapes.integers, (shape, strides, [offset]))
    check_rank(max(len(shape), len(strides)))
    if len(shape) == len(strides) and all(0 <= each < 2**63 for each in (offset, *shape, *strides)):
        layout = strided(whole.device, dtype, shape, strides, offset)
        if not layout.numel or (offset + layout.span) * dtype.itemsize <= whole.nbytes:
            return layout
    raise RuntimeError(
        f"a saved tensor of {dtype} with sizes {list(shape)}, strides {list(strides)} and offset "
        f"{offset} does not fit in its storage of {whole.nbytes} bytes"
    )


def is_internal(name: str) -> bool:
    """Whether an attribute of a tensor is the library's, as opposed to one that a user added."""
    return name == "retains_grad" or (name.startswith("_") and hasattr(Tensor, name))


def _rebuild_tensor_v1(
    cls: type[Tensor],
    contents: bytes | int | Storage,
    dtype_name: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    offset: int,
    needs_grad: bool,
) -> Tensor:
    """Stored pickles call this as ``rushlight._rebuild_tensor_v1``, so it must never change.

    ``contents`` is the whole storage, or on the meta device its size in bytes. Between
    processes it may be a storage in shared memory.
    """
    dtype = dtypes.BY_NAME[dtype_name]
    if isinstance(contents, Storage):
        storage = contents
    elif isinstance(contents, int):
        storage = meta_storage(dtype, contents // dtype.itemsize)
    else:
        elements = np.frombuffer(contents, dtype._numpy, len(contents) // dtype.itemsize)
        storage = storage_on(elements.copy(), dtype)
    tensor = on_storage(storage, checked_layout(storage, dtype, shape, strides, offset), cls)
    tensor._tracked = needs_grad
    return tensor


def _rebuild_named_tensor_v1(names: tuple[str | None, ...], *arguments: Any) -> Tensor:
    """Stored pickles of named tensors call this, so it must never change either."""
    tensor = _rebuild_tensor_v1(*arguments)
    try:
        return set_names(tensor, checked(names, tensor.ndim))
    except (Clash, TypeError) as error:
        raise RuntimeError(f"a pickled tensor's dim names are damaged: {error.args[0]}") from None


def _rebuild_on_device_v1(device: str, names: Any, *arguments: Any) -> Tensor:
    """Stored pickles of a GPU's tensors call this, so it must never change either."""
    tensor = (
        _rebuild_named_tensor_v1(names, *arguments) if names else _rebuild_tensor_v1(*arguments)
    )
    layout, target = tensor._layout, devices.parse(device)
    tensor._storage = host.moved(on_value(tensor._storage.value), target)._storage
    tensor._layout = strided(target, layout.dtype, layout.shape, layout.strides, layout.offset)
    return tensor


for _each in (_rebuild_tensor_v1, _rebuild_named_tensor_v1, _rebuild_on_device_v1):
    _each.__module__ = "rushlight"


@method
def __reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    storage, layout = self._storage, self._layout
    contents: Any
    if mapping.is_between_processes(storage):
        contents = mapping.SharedContents(storage)
    else:
        contents = storage.value.layout.nbytes if self.is_meta else raw_bytes(storage).tobytes()
    geometry = (layout.dtype._name, layout.shape, layout.strides, layout.offset)
    arguments = (type(self), contents, *geometry, requires_grad(self))
    if self.is_cuda:
        return (
            _rebuild_on_device_v1,
            (str(self.device), self._names, *arguments),
            self.__getstate__(),
        )
    if self._names:
        return _rebuild_named_tensor_v1, (self._names, *arguments), self.__getstate__()
    return _rebuild_tensor_v1, arguments, self.__getstate__()


@method
def __getstate__(self: Tensor) -> Any:
    """Return the attributes that a user or a subclass added, in the form that pickle expects."""
    both: Any = object.__getstate__(self)
    attributes, slots = (
        {name: value for name, value in (each or {}).items() if not is_internal(name)}
        for each in both
    )
    return (attributes, slots) if slots else attributes or None


def set_state(tensor: Tensor, state: Any) -> Tensor:
    """Restore what ``__getstate__`` returned."""
    if state is None:
        return tensor
    if hasattr(type(tensor), "__setstate__"):
        tensor.__setstate__(state)
        return tensor
    parts = state if isinstance(state, tuple) else (state, None)
    # A file may have given a dict methods of its own.
    attributes, slots = ({} if each is None else dict(dict.items(each)) for each in parts)
    # Setting a property, such as ``real``, would run an op.
    properties = [x for x in slots if isinstance(getattr(type(tensor), x, None), property)]
    if reserved := [*filter(is_internal, (*attributes, *slots)), *properties]:
        raise RuntimeError(f"a saved tensor cannot set the attribute {reserved[0]!r:.40}")
    vars(tensor).update(attributes)
    for name, value in slots.items():
        setattr(tensor, name, value)
    return tensor


@method
def __copy__(self: Tensor) -> Tensor:
    alias = set_names(detached(self, type(self)), self._names)
    alias._tracked = requires_grad(self)
    return set_state(alias, self.__getstate__())


@method
def __deepcopy__(self: Tensor, memo: dict[Any, Any]) -> Tensor:
    check_leaf(self)
    storage = self._storage
    if storage not in memo:
        memo[storage] = _copy_of(storage)
    twin = finish_deepcopy(self, on_storage(memo[storage], self._layout, type(self)), memo)
    if self._grad is not None:
        twin._grad = copy.deepcopy(self._grad, memo)
    return twin


def check_leaf(tensor: Tensor) -> None:
    if not tensor.is_leaf:
        raise RuntimeError(
            "deepcopy works only on graph leaves, and this tensor has a grad_fn; "
            "use detach() or clone()"
        )


def finish_deepcopy(original: Tensor, twin: Tensor, memo: dict[Any, Any]) -> Tensor:
    """Give ``twin``, which has the elements already, the names and attributes of ``original``."""
    memo[id(original)] = twin
    twin._tracked = requires_grad(original)
    set_names(twin, original._names)
    return set_state(twin, copy.deepcopy(original.__getstate__(), memo))


def _copy_of(storage: Storage) -> Storage:
    if not storage.is_shared() and storage.sharing != MAPPED:
        return Storage(storage.value)  # Values are immutable: a write makes the copy.
    whole = storage.value.layout
    return Storage(Value(whole, storage.read(whole).copy()))
