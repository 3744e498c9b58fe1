"""Layers that normalize each channel of each example on its own."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight._ops.batch_norms import instance_norm
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    """Uses each example's own statistics, or in evaluation running ones if it keeps them."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *settings, bias=bias)

    def _get_no_batch_dim(self) -> int:
        return self._ranks[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batch = input.unsqueeze(0) if input.ndim == self._get_no_batch_dim() else input
        if batch.shape[1] != self.num_features:
            message = f"{self._get_name()}: got {batch.shape[1]} channels, not {self.num_features}"
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        by_input = self.training or not self.track_running_stats
        result = instance_norm(batch, *tensors, by_input, self.momentum or 0.0, self.eps)
        return result if batch is input else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Instance normalization of ``([batch,] channels, length)``."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Instance normalization of ``([batch,] channels, height, width)``."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Instance normalization of ``([batch,] channels, depth, height, width)``."""

    _ranks = (4, 5)
