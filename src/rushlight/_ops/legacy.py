"""Older spellings of dtypes: ``FloatTensor`` and its kin, ``Tensor.type`` and ``Tensor.new``."""

from __future__ import annotations

from typing import Any

from rushlight._backends.cuda import driver
from rushlight._core import dtypes
from rushlight._ops import factories
from rushlight._ops.table import method
from rushlight._tensor.tensor import Tensor

NAMES = {
    dtypes.bool_: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.bfloat16: "BFloat16Tensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
    dtypes.complex64: "ComplexFloatTensor",
    dtypes.complex128: "ComplexDoubleTensor",
}
_BY_NAME = {f"torch.{name}": dtype for dtype, name in NAMES.items()}


def _construct(dtype: dtypes.dtype, args: tuple[Any, ...], device: Any) -> Tensor:
    if args and isinstance(args[0], Tensor) and len(args) == 1 and args[0].dtype is not dtype:
        raise TypeError(f"expected a tensor of {dtype}, not of {args[0].dtype}; convert with to()")
    return factories.legacy(dtype, args, device)


class TensorType(type):
    """A class that makes plain tensors of one dtype, and counts them as its instances."""

    dtype: dtypes.dtype
    is_cuda = is_sparse = False

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        if cls.is_cuda and not driver.probe()[0]:
            raise TypeError(f"cuda.{cls.__name__} is not available: there is no CUDA device")
        return _construct(cls.dtype, args, "cuda" if cls.is_cuda and device is None else device)

    def __instancecheck__(cls, instance: object) -> bool:
        if not isinstance(instance, Tensor) or instance.dtype is not cls.dtype:
            return False
        return instance.is_cuda if cls.is_cuda else instance.is_cpu


TYPES = {
    name: TensorType(name, (), {"dtype": dtype, "__module__": "rushlight"})
    for dtype, name in NAMES.items()
    if not dtype.is_complex
}


@method
def new(self: Tensor, *args: Any, device: Any = None) -> Tensor:
    """Return a tensor of this dtype and device, from sizes or from data."""
    return _construct(self.dtype, args, device or self.device)


@method
def as_subclass(self: Tensor, cls: type[Tensor]) -> Tensor:
    """Return an alias of another class, which shares this tensor's memory and history."""
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError(f"as_subclass: expected a subclass of Tensor, not {cls!r}")
    return Tensor.__new__(cls, self)  # type: ignore[call-arg]


def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Convert to a dtype or to a type such as ``LongTensor``; with none, name this tensor's."""
    if dtype is None:
        return f"torch.{'' if self.is_cpu else f'{self.device.type}.'}{NAMES[self.dtype]}"
    if dtype is Tensor or dtype == "torch.Tensor":
        return self.to("cpu", dtypes.get_default_dtype())
    if isinstance(dtype, TensorType):
        return self.to("cuda" if dtype.is_cuda else "cpu", dtype.dtype)
    if isinstance(dtype, str):
        name = dtype.replace("torch.cuda.", "torch.", 1)
        if name not in _BY_NAME:
            raise ValueError(f"type: {dtype!r} is not among {', '.join(_BY_NAME)}")
        return self.to("cpu" if name == dtype else "cuda", _BY_NAME[name])
    return self.to(dtype=dtype)


_type.__name__ = _type.__qualname__ = "type"
method(_type)


def set_default_tensor_type(t: Any) -> None:
    """Set the default dtype by a type such as ``DoubleTensor``, or by its name."""
    dtype = _BY_NAME.get(t) if isinstance(t, str) else getattr(t, "dtype", None)
    if not isinstance(dtype, dtypes.dtype) or getattr(t, "is_cuda", False):
        raise TypeError(f"set_default_tensor_type: {t!r} is not a type of CPU tensors")
    dtypes.set_default_dtype(dtype)


def typename(obj: Any, /) -> str:
    """Return a tensor's type, such as "torch.FloatTensor", or the full name of anything else's."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    package, dot, rest = (getattr(named, "__module__", None) or "builtins").partition(".")
    if package == "builtins":
        return named.__qualname__
    return f"{'torch' if package == 'rushlight' else package}{dot}{rest}.{named.__qualname__}"
