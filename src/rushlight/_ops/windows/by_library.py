"""Which convolutions go to cuDNN. The others are products over windows, as on the CPU."""

from __future__ import annotations

import math

from rushlight._backends.cuda import settings
from rushlight._core import dtypes, prims, vendor
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape
from rushlight._ops.windows.geometry import Window
from rushlight._tensor.tensor import Tensor

_DTYPES = (dtypes.float32, dtypes.float16, dtypes.bfloat16)
_NARROW_GROUP = 4  # Up to this many channels, a generated kernel does as well, and fuses.


def choose(
    kind: str, like: Tensor, window: Window, groups: int, image: Shape, output: Shape
) -> vendor.Convolution | None:
    """``image`` and ``output`` are those of the forward pass, whatever the ``kind``."""
    dtype = like._layout.dtype
    if not (like._layout.device._is_gpu and settings.cudnn.enabled and dtype in _DTYPES):
        return None
    if window.rank > 3 or max(math.prod(image), math.prod(output)) >= 2**31:
        return None
    if groups > 1 and min(image[1], output[1]) <= _NARROW_GROUP * groups:
        return None
    dims = zip(image[2:], output[2:], window.spans, window.stride, window.padding)
    if any(
        (n + 2 * pad - span) // step + 1 != count or pad >= span
        for n, count, span, step, pad in dims
    ):
        return None  # The padding is uneven, or holds whole windows.
    added = int(window.rank == 1)  # The library has no 1-D form.
    stride, dilation = ((1,) * added + each for each in (window.stride, window.dilation))
    tf32 = dtype is dtypes.float32 and settings.convolves_in_tf32()
    deterministic = bool(settings.cudnn.deterministic or settings.ordered)
    padding = (0,) * added + window.padding
    return vendor.Convolution(kind, dtype, stride, padding, dilation, tf32, deterministic)


def convolve(how: vendor.Convolution | None, first: Array, second: Array, shape: Shape) -> Array:
    """A piece of a formula. It gives None if the formula must do the work itself."""
    if how is None:
        return None
    if len(shape) > 3:
        return prims.vendor_convolve(how, first, second, shape)
    operands = (prims.reshape(x, (*x.shape[:2], 1, x.shape[2])) for x in (first, second))
    result = prims.vendor_convolve(how, *operands, (*shape[:2], 1, shape[2]))
    return None if result is None else prims.reshape(result, shape)
