"""Share memory with other array libraries by DLPack.

NumPy makes and consumes the capsules. It has no bfloat16, so that passes through it as int16,
and the capsule's type code is changed on the way.
"""

from __future__ import annotations

import ctypes
import enum
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.refcounts import Span
from rushlight._ops.table import method
from rushlight._tensor import host
from rushlight._tensor.storage import EXPORTED
from rushlight._tensor.tensor import Tensor, requires_grad

_INT, _BFLOAT = 0, 4  # DLPack's type codes.
# Where the DLTensor starts in each kind of capsule: the newer has a header of four words.
_STARTS = {b"dltensor": 0, b"dltensor_versioned": 32}
_CODE_AT = 20  # In a DLTensor, after the address, the device and the rank.


class DLDeviceType(enum.IntEnum):
    """DLPack's numbers for the devices that scripts ask about."""

    kDLCPU = 1
    kDLCUDA = 2


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


def _kind_of(capsule: Any) -> bytes:
    is_valid = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
    for kind in _STARTS:
        if is_valid(capsule, kind):
            return kind
    raise RuntimeError(
        f"from_dlpack: expected an object with __dlpack__, or a capsule that has not been used "
        f"yet, and got a {type(capsule).__name__}"
    )


def _type_code(capsule: Any) -> ctypes.c_uint8:
    kind = _kind_of(capsule)
    address = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)(capsule, kind)
    return ctypes.c_uint8.from_address(address + _STARTS[kind] + _CODE_AT)


def _capsule_of(tensor: Tensor, **options: Any) -> Any:
    if tensor.is_meta:
        raise BufferError("a tensor on the meta device has no memory to share by DLPack")
    array = tensor._storage.export(tensor._layout, EXPORTED)
    if tensor.dtype is not dtypes.bfloat16:
        return array.__dlpack__(**options)
    capsule = array.view(np.int16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule


def to_dlpack(data: Tensor) -> Any:
    """Return a capsule, to be used once, that shares the tensor's memory."""
    if not isinstance(data, Tensor):
        raise TypeError(f"to_dlpack: expected a Tensor, not {type(data).__name__}")
    return _capsule_of(data)


@method
def __dlpack__(self: Tensor, *, stream: Any = None, **options: Any) -> Any:
    if requires_grad(self):
        raise BufferError("a tensor that requires grad cannot be shared; use tensor.detach()")
    given = {name: value for name, value in options.items() if value is not None}
    return _capsule_of(self, stream=None if stream == -1 else stream, **given)


@method
def __dlpack_device__(self: Tensor) -> tuple[DLDeviceType, int]:
    if self.is_meta:
        raise ValueError("DLPack has no meta device")
    if self.is_cuda:
        raise NotImplementedError("a GPU's tensor cannot be shared by DLPack; call cpu() first")
    return DLDeviceType.kDLCPU, 0


class _Offer:
    """Hands NumPy a capsule that has been made already."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """Return a tensor on the memory of another library's array, or of a capsule."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:  # The protocol's way to ask for its older form.
            capsule = ext_tensor.__dlpack__()
    tensor = _consume(capsule)
    result = tensor.to(device=device, copy=bool(copy))
    if copy is False and result is not tensor:
        raise ValueError(f"from_dlpack: the data cannot reach device '{device}' without a copy")
    return result


def _consume(capsule: Any) -> Tensor:
    code, is_older = _type_code(capsule), _kind_of(capsule) == b"dltensor"
    if is_bfloat := code.value == _BFLOAT:
        code.value = _INT
    array = np.from_dlpack(_Offer(capsule))
    if is_older:  # It cannot say whether it may be written. NumPy assumes not, and PyTorch so.
        writable = Span(array, 0)
        writable.__array_interface__ = array.__array_interface__ | {
            "data": (array.ctypes.data, False)
        }
        array = np.asarray(writable)
    return host.share(array.view(dtypes.bfloat16._numpy) if is_bfloat else array)
