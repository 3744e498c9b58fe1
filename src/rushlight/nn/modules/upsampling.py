"""Layers that resize images."""

from __future__ import annotations

from rushlight._ops.resampling.resizing import Factors, Sizes, interpolate
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]


class Upsample(Module):
    """Resizes the dims after ``(batch, channels)``, as ``nn.functional.interpolate`` does."""

    recompute_scale_factor: bool | None = None  # Models pickled by an older PyTorch have none.

    def __init__(
        self,
        size: Sizes = None,
        scale_factor: Factors = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.name, self.size, self.mode = type(self).__name__, size, mode
        self.scale_factor: Factors = None
        if isinstance(scale_factor, (tuple, list)):
            self.scale_factor = tuple(map(float, scale_factor))
        elif scale_factor:
            self.scale_factor = float(scale_factor)  # type: ignore[arg-type]
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        settings = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *settings)

    def extra_repr(self) -> str:
        amount = self._format_settings("size" if self.scale_factor is None else "scale_factor")
        return f"{amount}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """``Upsample`` in its nearest mode."""

    def __init__(self, size: Sizes = None, scale_factor: Factors = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """``Upsample`` in its bilinear mode, with ``align_corners``."""

    def __init__(self, size: Sizes = None, scale_factor: Factors = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)
