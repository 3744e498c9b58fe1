"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._ops.factories import empty
from rushlight._tensor.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules._feature_names import NamedFeatures
from rushlight.nn.modules.utils import _ntuple
from rushlight.nn.parameter import Parameter

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(NamedFeatures):
    """What ordinary and transposed convolutions share. Scripts test for this class by name."""

    _rank: int
    kernel_size: Any
    stride: Any
    padding: Any  # Numbers, or "same" or "valid".
    dilation: Any

    @property
    def _feature_dim(self) -> int:  # type: ignore[override]
        return -1 - self._rank

    def _set_up(
        self,
        channels: tuple[int, int],
        geometry: Iterable[Any],
        groups: int,
        bias: bool,
        padding_mode: str,
        **factory: Any,
    ) -> None:
        self.in_channels, self.out_channels = channels
        as_tuple = _ntuple(self._rank)
        self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding = (
            each if isinstance(each, str) else as_tuple(each) for each in geometry
        )
        self.groups, self.padding_mode = groups, padding_mode
        self.transposed = isinstance(self, _ConvTransposeNd)
        self._check_settings()
        self._reversed_padding_repeated_twice = self._amounts_to_pad()
        first, second = channels if self.transposed else channels[::-1]
        self.weight = Parameter(empty(first, second // groups, *self.kernel_size, **factory))
        offsets = Parameter(self.weight.new_empty(self.out_channels)) if bias else None
        self.register_parameter("bias", offsets)
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"groups={self.groups} must be positive, and divide both "
                f"in_channels={self.in_channels} and out_channels={self.out_channels}"
            )
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(f"padding is 'same', 'valid' or numbers, not {self.padding!r}")
        if self.padding == "same" and any(step != 1 for step in self.stride):
            raise ValueError(f"padding='same' needs a stride of 1, not {self.stride}")
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if self.padding_mode not in modes:
            raise ValueError(f"padding_mode is one of {modes}, not {self.padding_mode!r}")

    def _amounts_to_pad(self) -> list[int]:
        """Return the padding as ``pad`` takes it."""
        if isinstance(self.padding, str):
            pairs = zip(self.kernel_size, self.dilation)
            totals = [gap * (size - 1) * (self.padding == "same") for size, gap in pairs]
        else:
            totals = [2 * each for each in self.padding]
        return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]

    def reset_parameters(self) -> None:
        """Draw weight and bias uniformly within one over the root of a filter's size."""
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None and (fan_in := math.prod(self.weight.shape[1:])):
            init.uniform_(self.bias, -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))

    def _convolved(self, function: Callable[..., Tensor], input: Tensor, *args: Any) -> Tensor:
        if self.in_name or self.out_name:
            self._check_features(input)
            return self._name_features(function(input, *args))
        return function(input, *args)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        names = ["kernel_size", "stride", *(x for x in usual if getattr(self, x) != usual[x])]
        parts = [self.in_channels, self.out_channels, *(f"{x}={getattr(self, x)}" for x in names)]
        parts += ["bias=False"] * (self.bias is None)
        parts += [f"padding_mode={self.padding_mode}"] * (self.padding_mode != "zeros")
        return ", ".join(map(str, parts + self._shown_names()))


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        *,
        in_name: str | None = None,
        out_name: str | None = None,
    ) -> None:
        super().__init__()
        self._set_feature_names(in_name=in_name, out_name=out_name)
        channels, geometry = (
            (in_channels, out_channels),
            (kernel_size, stride, padding, dilation, 0),
        )
        self._set_up(channels, geometry, groups, bias, padding_mode, device=device, dtype=dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses call this with weights of their own."""
        padding = self.padding
        if self.padding_mode != "zeros":
            amounts = self._reversed_padding_repeated_twice
            input, padding = F.pad(input, amounts, self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        settings = self.stride, padding, self.dilation, self.groups
        return self._convolved(convolve, input, weight, bias, *settings)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        *,
        in_name: str | None = None,
        out_name: str | None = None,
    ) -> None:
        super().__init__()
        self._set_feature_names(in_name=in_name, out_name=out_name)
        channels = in_channels, out_channels
        geometry = kernel_size, stride, padding, dilation, output_padding
        self._set_up(channels, geometry, groups, bias, padding_mode, device=device, dtype=dtype)

    def _extra_for(self, input: Tensor, output_size: Sequence[int]) -> list[int]:
        """Return the output padding that gives ``output_size``."""
        if len(output_size) not in (self._rank, input.ndim):
            raise ValueError(f"output_size must have {self._rank} or {input.ndim} entries")
        settings = zip(self.stride, self.padding, self.dilation, self.kernel_size)
        least = [
            (length - 1) * step - 2 * pad + gap * (size - 1) + 1
            for length, (step, pad, gap, size) in zip(input.shape[-self._rank :], settings)
        ]
        extra = [wanted - size for wanted, size in zip(output_size[-self._rank :], least)]
        if any(not 0 <= more < step for more, step in zip(extra, self.stride)):
            raise ValueError(
                f"output_size {list(output_size)} must be at least {least}, and less than a "
                f"stride {self.stride} beyond"
            )
        return extra

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._extra_for(input, output_size)
        spread = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return self._convolved(spread, input, self.weight, self.bias, *settings)


class Conv1d(_Conv):
    """Convolves [batch, channel, length] with learned filters."""

    _rank = 1


class Conv2d(_Conv):
    """Convolves [batch, channel, height, width] with learned filters."""

    _rank = 2


class Conv3d(_Conv):
    """Convolves [batch, channel, depth, height, width] with learned filters."""

    _rank = 3


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of ``Conv1d``: a stride makes the result longer."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of ``Conv2d``: a stride makes the result larger."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of ``Conv3d``: a stride makes the result larger."""

    _rank = 3
