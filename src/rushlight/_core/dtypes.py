"""Element types and PyTorch's rules for promoting them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from rushlight._core import forks, memo
from rushlight._core.dynamic import Dynamic

# Kinds, in the order in which they win a promotion.
BOOL, INTEGER, FLOAT, COMPLEX = range(4)


def _ml_dtypes() -> Any:
    with forks.delay:
        import ml_dtypes  # Slow to import, and most programs never need it.
    return ml_dtypes


class dtype:
    """The type of a tensor's elements. There is one instance of each."""

    __module__ = "rushlight"

    def __init__(self, name: str, kind: int, itemsize: int) -> None:
        self._name = name
        self._kind = kind
        self.itemsize = itemsize
        self.is_floating_point = kind == FLOAT
        self.is_complex = kind == COMPLEX
        self.is_signed = name not in ("bool", "uint8")

    @forks.cached_attribute
    def _numpy(self) -> np.dtype[Any]:
        if self is bfloat16:
            return np.dtype(_ml_dtypes().bfloat16)
        return np.dtype(self._name)

    def to_real(self) -> dtype:
        """Return the type of one part of a complex number, or else this type."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """Return the complex type whose parts can hold this type."""
        return complex128 if self in (float64, complex128) else complex64

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


bool_ = dtype("bool", BOOL, 1)
uint8 = dtype("uint8", INTEGER, 1)
int8 = dtype("int8", INTEGER, 1)
int16 = dtype("int16", INTEGER, 2)
int32 = dtype("int32", INTEGER, 4)
int64 = dtype("int64", INTEGER, 8)
float16 = dtype("float16", FLOAT, 2)
bfloat16 = dtype("bfloat16", FLOAT, 2)
float32 = dtype("float32", FLOAT, 4)
float64 = dtype("float64", FLOAT, 8)
complex64 = dtype("complex64", COMPLEX, 8)
complex128 = dtype("complex128", COMPLEX, 16)

BY_NAME = {value._name: value for value in list(globals().values()) if isinstance(value, dtype)}
_default = float32


class _Unsupported(dtype):
    """A type that libraries name as they load. No tensor can have it."""

    def __init__(self, name: str, itemsize: int) -> None:
        self._name = name
        self.itemsize = itemsize
        self.is_floating_point = name.startswith("float")
        self.is_complex = name.startswith("complex")
        self.is_signed = not name.startswith("uint") and name != "float8_e8m0fnu"

    def refuse(self) -> Any:
        raise NotImplementedError(
            f"the dtype {self} is not supported; the supported types are {', '.join(BY_NAME)}"
        )

    _kind = _numpy = property(refuse)


UNSUPPORTED = {
    name: _Unsupported(name, itemsize)
    for itemsize, names in (
        (1, "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"),
        (1, "float4_e2m1fn_x2"),
        (2, "uint16"),
        (4, "uint32 complex32"),
        (8, "uint64"),
    )
    for name in names.split()
}


def get_default_dtype() -> dtype:
    """Return the type that Python floats and floating factories get."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Set the type that Python floats and floating factories get."""
    global _default
    if type(d) is not dtype or not d.is_floating_point:
        raise TypeError(f"set_default_dtype: the default must be a floating dtype, not {d!r}")
    _default = d
    memo.forget_all()


def of_number(number_type: type) -> dtype:
    """Return the dtype that stands for ``bool``, ``int``, ``float`` or ``complex``."""
    if number_type is float:
        return _default
    return {bool: bool_, int: int64, Dynamic: int64, complex: _default.to_complex()}[number_type]


def parse(value: object, default: dtype) -> dtype:
    """Return the dtype that a ``dtype=`` argument names."""
    if value is None:
        return default
    if type(value) is dtype:
        return value
    if isinstance(value, _Unsupported):
        value.refuse()
    for number_type, meaning in (
        (float, float64),
        (int, int64),
        (bool, bool_),
        (complex, complex128),
    ):
        if value is number_type:
            return meaning
    raise TypeError(f"dtype must be a torch.dtype, not {value!r}")


@cache
def from_numpy(numpy_dtype: np.dtype[Any]) -> dtype:
    if not numpy_dtype.isnative:
        raise ValueError("the array's byte order is not this machine's; convert it with astype()")
    if found := BY_NAME.get(numpy_dtype.name):
        return found
    raise TypeError(
        f"an array of dtype {numpy_dtype} cannot become a tensor; "
        f"the supported types are {', '.join(BY_NAME)}"
    )


def widened(narrow: dtype) -> dtype:
    """Return the type in which arithmetic on ``narrow`` is done."""
    return float32 if narrow is float16 or narrow is bfloat16 else narrow


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """Return the smallest type of the higher kind that serves for both."""
    if not (isinstance(type1, dtype) and isinstance(type2, dtype)):
        raise TypeError(f"promote_types: expected two dtypes, got {type1!r} and {type2!r}")
    if type1 is type2:
        return type1
    low, high = sorted((type1, type2), key=lambda each: (each._kind, each.itemsize))
    if high.is_complex:
        return complex128 if low is float64 else high
    if low._kind == high._kind and low.itemsize == high.itemsize:
        return float32 if low.is_floating_point else int16
    return high


def can_cast(from_: dtype, to: dtype) -> bool:
    """Return whether a result of one type may be written into a tensor of the other."""
    return from_._kind <= to._kind


def common_type(ranked: Iterable[tuple[int, dtype]]) -> dtype:
    """Promote (priority, dtype) pairs: 2 for tensors with dims, 1 for 0-d ones, 0 for numbers.

    An operand of lower priority counts only when it is of a higher kind.
    """
    groups: dict[int, dtype] = {}
    for priority, each in ranked:
        groups[priority] = promote_types(groups.get(priority, each), each)
    result, *stronger = (groups[priority] for priority in sorted(groups))
    for each in stronger:
        if each._kind >= result._kind:
            result = each
        elif result.is_complex and each.is_floating_point:
            result = each.to_complex()
    return result


class _Limits:
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class finfo(_Limits):
    """The limits of a floating type."""

    def __init__(self, type: dtype | None = None) -> None:
        # Libraries ask for the limits of the 8-bit types as they load.
        is_tiny = isinstance(type, _Unsupported) and type._name.startswith(
            ("float8_e4", "float8_e5")
        )
        real: Any = type if is_tiny else parse(type, _default).to_real()
        if not real.is_floating_point:
            raise TypeError(f"finfo needs a floating dtype, not {real}; use iinfo")
        limits: Any
        if real is bfloat16 or is_tiny:
            limits = _ml_dtypes().finfo(getattr(_ml_dtypes(), real._name))
        else:
            limits = np.finfo(real._numpy)
        self.dtype = real._name
        self.bits = 8 * real.itemsize
        self.eps = float(limits.eps)
        self.max = float(limits.max)
        self.min = float(limits.min)
        self.tiny = self.smallest_normal = float(limits.smallest_normal)
        self.resolution = 10.0**-limits.precision


class iinfo(_Limits):
    """The limits of an integer type."""

    def __init__(self, type: dtype) -> None:
        if parse(type, _default)._kind != INTEGER:
            raise TypeError(f"iinfo needs an integer dtype, not {type}; use finfo")
        limits = np.iinfo(parse(type, _default)._numpy)
        self.dtype = limits.dtype.name
        self.bits = limits.bits
        self.max = int(limits.max)
        self.min = int(limits.min)
