"""Getting a tensor's contents out: as Python numbers, as NumPy arrays, and by address."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._backends.cuda import driver
from rushlight._core import dtypes, formats
from rushlight._core.graph import Value
from rushlight._names import rules
from rushlight._ops.table import FUNCTION, attribute, method, op
from rushlight._tensor import tape
from rushlight._tensor.storage import EXPORTED, PINNED
from rushlight._tensor.tensor import Tensor, requires_grad

# Modules that compare addresses or read through them, and keep none to use later. Pinning memory
# for them would end fusion for a model as soon as it had been saved or loaded once.
_BORROWERS = ("safetensors.torch", "huggingface_hub.serialization._torch")


@op(forms=FUNCTION, names=rules.nameless)
def is_tensor(obj: object) -> bool:
    """Return whether ``obj`` is a tensor."""
    return isinstance(obj, Tensor)


@op(aliases=["nelement"], names=rules.nameless)
def numel(input: Tensor) -> int:
    """Return the number of elements."""
    return input._layout.numel


@op(names=rules.nameless)
def is_floating_point(input: Tensor) -> bool:
    """Return whether the dtype is a real floating type."""
    return input._layout.dtype.is_floating_point


@op(names=rules.nameless)
def is_complex(input: Tensor) -> bool:
    """Return whether the dtype is complex."""
    return input._layout.dtype.is_complex


@op(names=rules.nameless)
def is_signed(input: Tensor) -> bool:
    """Return whether the dtype has negative numbers."""
    return input._layout.dtype.is_signed


@op(names=rules.nameless)
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Return whether the sizes are equal."""
    return input._layout.shape == other._layout.shape


@op(names=rules.nameless)
def is_nonzero(input: Tensor) -> bool:
    """Return whether the only element is not zero."""
    return bool(input)


@attribute
def layout(self: Tensor) -> formats.layout:
    """How the elements are stored, which is always ``strided``."""
    return formats.strided


for _name in ("mps", "xpu", "xla", "mtia", "mkldnn", "nested", "quantized", "sparse_csr"):
    setattr(Tensor, f"is_{_name}", property(lambda self: False))


@op(names=rules.nameless)
def get_device(input: Tensor) -> int:
    """Return the index of the tensor's GPU, or -1 if it is on none."""
    return input.device.index or 0 if input.is_cuda else -1


@method
def is_pinned(self: Tensor, device: Any = None) -> bool:
    """Return whether the memory is locked for transfers to a GPU."""
    storage = self._storage
    if storage.sharing != PINNED or not driver.probe()[0]:
        return False
    return driver.is_locked(storage.read(storage.value.layout))


@method
def pin_memory(self: Tensor, device: Any = None) -> Tensor:
    """Return a CPU tensor in locked memory, which ``to(non_blocking=True)`` need not wait for."""
    if not driver.probe()[0]:
        raise RuntimeError("pin_memory: there is no accelerator to pin memory for")
    if not self.is_cpu:
        raise RuntimeError(f"pin_memory: only CPU tensors can be pinned, not one on {self.device}")
    if is_pinned(self):
        return self
    copy = self.clone()
    contents = copy._storage.read(copy._storage.value.layout)
    locked = driver.locked_bytes(contents.nbytes).view(contents.dtype).reshape(contents.shape)
    locked[...] = contents
    copy._storage.value, copy._storage.sharing = Value(copy._storage.value.layout, locked), PINNED
    return copy


@method
def record_stream(self: Tensor, stream: Any) -> None:
    """Do nothing for a GPU's tensor, since all streams are one. Raise for any other."""
    if not self.is_cuda:
        raise NotImplementedError(f"record_stream: a tensor on {self.device} has no streams")


@method
def to_dense(self: Tensor, dtype: None = None, *, masked_grad: bool = True) -> Tensor:
    """Return this tensor, since every tensor is dense."""
    if dtype is not None:
        raise RuntimeError("to_dense: a dense tensor takes no dtype; use to()")
    return self


def _contents(tensor: Tensor) -> np.ndarray:
    array = tensor._storage.read(tensor._layout)
    return array.astype(np.float32) if tensor._layout.dtype is dtypes.bfloat16 else array


@method
def item(self: Tensor) -> Any:
    """Return the only element as a Python number."""
    if self._layout.numel != 1:
        raise RuntimeError(f"a tensor with {self._layout.numel} elements is not one number")
    value = self._storage.value
    if (
        value.data is not None
        and value.layout.numel == 1
        and value.layout.dtype is self._layout.dtype
    ):
        return value.data.item()
    if self.is_meta:
        raise RuntimeError("item: a tensor on the meta device has no data to read")
    return _contents(self).item()


@method
def tolist(self: Tensor) -> Any:
    """Return the elements as nested lists of Python numbers."""
    return _contents(self).tolist()


@method
def numpy(self: Tensor, *, force: bool = False) -> np.ndarray:
    """Return an array that shares this tensor's memory."""
    if requires_grad(self) and tape.mode.enabled and not force:
        raise RuntimeError("numpy: this tensor requires grad; use tensor.detach().numpy()")
    if force and self.is_cuda:
        return numpy(self.detach().cpu())
    if not self.is_cpu or self.dtype is dtypes.bfloat16:
        advice = "; call cpu() first" * self.is_cuda
        raise TypeError(f"numpy: NumPy cannot hold a {self.dtype} tensor on {self.device}{advice}")
    return self._storage.export(self._layout, EXPORTED)


@method
def data_ptr(self: Tensor) -> int:
    """Return the address of the first element. From then on, writes to it happen at once."""
    return address_of(self)


def address_of(tensor: Tensor) -> int:
    """Return a tensor's address. It holds for good, or until a known borrower's call returns."""
    if tensor.is_meta or not tensor._layout.numel:
        return 0
    borrower, frame = None, sys._getframe(1).f_back  # Whoever called a data_ptr method.
    while frame is not None and frame.f_globals.get("__name__") in _BORROWERS:
        borrower, frame = frame, frame.f_back
    if borrower is None:
        return tensor._storage.export(tensor._layout, PINNED).ctypes.data
    array = tensor._storage.export(tensor._layout, EXPORTED)
    borrower.f_locals.setdefault("_rushlight_loans", []).append(array)  # Dies with the call.
    return array.ctypes.data


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.array(numpy(self), dtype=dtype, copy=copy)


@method
def __array_wrap__(self: Tensor, array: np.ndarray, *context: Any) -> Tensor:
    return self.new_tensor(array, dtype=dtypes.from_numpy(array.dtype))


@method
def __bool__(self: Tensor) -> bool:
    if self._layout.numel != 1:
        raise RuntimeError(
            f"the truth of a tensor with {self._layout.numel} elements is ambiguous; "
            "use any() or all()"
        )
    return bool(item(self))


def _only_number(tensor: Tensor) -> Any:
    if tensor._layout.numel != 1:
        raise ValueError("only one element tensors can be converted to Python numbers")
    return item(tensor)


def _only_real(tensor: Tensor) -> Any:
    number = _only_number(tensor)
    if number.imag:
        raise RuntimeError(f"{number} cannot be converted to a real number")
    return number.real


@method
def __float__(self: Tensor) -> float:
    return float(_only_real(self))


@method
def __int__(self: Tensor) -> int:
    return int(_only_real(self))


@method
def __complex__(self: Tensor) -> complex:
    return complex(_only_number(self))


@method
def __index__(self: Tensor) -> int:
    if self._layout.numel != 1 or self._layout.dtype._kind > dtypes.INTEGER:
        raise TypeError("only an integer tensor of one element can be an index")
    return int(item(self))


@method
def __format__(self: Tensor, spec: str) -> str:
    if self._layout.rank or self.is_meta or type(self) is not Tensor:
        return object.__format__(self, spec)
    return format(item(self), spec)


@method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if not self._layout.rank:
        raise TypeError("iteration over a 0-d tensor")
    return iter(self.unbind(0))


@method
def __reversed__(self: Tensor) -> Tensor:
    return self.flip(0)


@method
def __contains__(self: Tensor, element: Any) -> bool:
    if not isinstance(element, (Tensor, int, float, complex, np.generic)):
        raise RuntimeError(f"a tensor holds numbers, so it cannot hold a {type(element).__name__}")
    return bool((self == element).any())
