"""Layers that trade channels for pixels."""

from __future__ import annotations

from rushlight._ops.channel_order import pixel_shuffle, pixel_unshuffle
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["PixelShuffle", "PixelUnshuffle"]


class PixelShuffle(Module):
    """Turns each run of ``upscale_factor ** 2`` channels into a square of pixels."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)

    def extra_repr(self) -> str:
        return self._format_settings("upscale_factor")


class PixelUnshuffle(Module):
    """Turns each square of pixels into a run of channels."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)

    def extra_repr(self) -> str:
        return self._format_settings("downscale_factor")
