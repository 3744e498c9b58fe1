"""Names for type annotations."""

import os
from typing import IO, TypeAlias

from rushlight._core import devices, dtypes, formats
from rushlight._core.shapes import Size
from rushlight._ops.storages import TypedStorage as Storage
from rushlight._tensor.tensor import Tensor

__all__ = ["Device", "FileLike", "Number", "Size", "Storage", "Tensor"]

Number: TypeAlias = int | float | bool
Device: TypeAlias = devices.device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

# Private in PyTorch too, but libraries import them.
_int, _float, _bool = int, float, bool
_dtype, _device, _layout = dtypes.dtype, devices.device, formats.layout
_size: TypeAlias = Size | list[int] | tuple[int, ...]
