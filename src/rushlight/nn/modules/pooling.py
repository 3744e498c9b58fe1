"""Pooling layers."""

from __future__ import annotations

from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    """Calls the function of its ``_kind`` and ``_rank``, with the attributes in ``_settings``."""

    _kind: str
    _rank: int
    _settings: tuple[str, ...]
    _shown: tuple[str, ...] = ("kernel_size", "stride", "padding")

    def _pool(self, *inputs: Tensor, **more: Any) -> Any:
        settings = {name: getattr(self, name) for name in self._settings}
        return getattr(F, f"{self._kind}{self._rank}d")(*inputs, **settings, **more)

    def forward(self, input: Tensor) -> Any:
        return self._pool(input)

    def extra_repr(self) -> str:
        return self._format_settings(*self._shown)


class _MaxPoolNd(_Pool):
    _kind = "max_pool"
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    _settings = (*_shown, "return_indices")

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode


class _MaxUnpoolNd(_Pool):
    _kind = "max_unpool"
    _settings = _Pool._shown

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        given = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = map(_ntuple(self._rank), given)

    def forward(self, input: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:  # type: ignore[override]
        return self._pool(input, indices, output_size=output_size)


class _AvgPoolNd(_Pool):
    _kind = "avg_pool"
    _settings = (*_Pool._shown, "ceil_mode", "count_include_pad", "divisor_override")
    divisor_override: int | None = None  # PyTorch's pickles of the 1-D layer have none.

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        given = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = (
            map(_ntuple(1), given) if self._rank == 1 else given
        )
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override


class _LPPoolNd(_Pool):
    _kind = "lp_pool"
    _settings = _shown = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def __init__(
        self, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode


class _AdaptiveAvgPoolNd(_Pool):
    _kind = "adaptive_avg_pool"
    _settings = _shown = ("output_size",)

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size


class _AdaptiveMaxPoolNd(_Pool):
    _kind = "adaptive_max_pool"
    _shown = ("output_size",)
    _settings = (*_shown, "return_indices")

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices


class _FractionalMaxPoolNd(_Pool):
    _kind = "fractional_max_pool"
    _shown = ()
    _settings = ("kernel_size", "output_size", "output_ratio", "return_indices", "_random_samples")

    def __init__(
        self,
        kernel_size: Any,
        output_size: Any = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueError("give one of output_size and output_ratio")
        self.kernel_size, self.output_size, self.output_ratio = (
            each if each is None else _ntuple(self._rank)(each)
            for each in (kernel_size, output_size, output_ratio)
        )
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"output_ratio must be between 0 and 1, not {output_ratio}")
        self.return_indices = return_indices
        self.register_buffer("_random_samples", _random_samples)


class MaxPool1d(_MaxPoolNd):
    """Keeps the largest element of each 1-D window."""

    _rank = 1


class MaxPool2d(_MaxPoolNd):
    """Keeps the largest element of each 2-D window."""

    _rank = 2


class MaxPool3d(_MaxPoolNd):
    """Keeps the largest element of each 3-D window."""

    _rank = 3


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts what ``MaxPool1d`` kept back in place, among zeros."""

    _rank = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts what ``MaxPool2d`` kept back in place, among zeros."""

    _rank = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts what ``MaxPool3d`` kept back in place, among zeros."""

    _rank = 3


class AvgPool1d(_AvgPoolNd):
    """Averages each 1-D window."""

    _rank = 1


class AvgPool2d(_AvgPoolNd):
    """Averages each 2-D window."""

    _rank = 2


class AvgPool3d(_AvgPoolNd):
    """Averages each 3-D window."""

    _rank = 3


class LPPool1d(_LPPoolNd):
    """Takes the p-norm of each 1-D window."""

    _rank = 1


class LPPool2d(_LPPoolNd):
    """Takes the p-norm of each 2-D window."""

    _rank = 2


class LPPool3d(_LPPoolNd):
    """Takes the p-norm of each 3-D window."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages a 1-D image of any size down to ``output_size``."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages a 2-D image of any size down to ``output_size``."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages a 3-D image of any size down to ``output_size``."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Takes maxima of a 1-D image of any size down to ``output_size``."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Takes maxima of a 2-D image of any size down to ``output_size``."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Takes maxima of a 3-D image of any size down to ``output_size``."""

    _rank = 3


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Keeps the largest element of 2-D windows at random steps."""

    _rank = 2


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Keeps the largest element of 3-D windows at random steps."""

    _rank = 3
