"""Layers that take their number of input features or channels from their first input."""

from __future__ import annotations

from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules import batchnorm, conv, instancenorm, linear
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]


class _LazyLayer(LazyModuleMixin, Module):
    """Takes the arguments of the layer that it becomes, but for the first: the input's size."""

    _size_name: str

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__name__ in __all__ and cls.__module__ == __name__:
            cls.cls_to_become, cls.__module__ = cls.__bases__[-1], "rushlight.nn"

    def __init__(self, *args: Any, device: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(0, *args, device=device, dtype=dtype, **kwargs)
        kinds = (self._parameters, UninitializedParameter), (self._buffers, UninitializedBuffer)
        for registry, kind in kinds:
            for name, each in registry.items():
                if each is not None and each.ndim:
                    registry[name] = kind(device=each.device, dtype=each.dtype)
                elif each is not None:
                    each.zero_()  # A norm's count of batches.

    def _input_size(self, input: Tensor) -> int:
        raise NotImplementedError

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        if getattr(self, self._size_name) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        size = self._input_size(input)
        tensors = [*self._parameters.items(), *self._buffers.items()]
        waiting = [(each, self._shape_of(name, size)) for name, each in tensors if is_lazy(each)]
        for each, shape in waiting:
            each.materialize(shape)
        setattr(self, self._size_name, size)
        if waiting:  # Otherwise a state dict has been loaded.
            self.reset_parameters()


class LazyLinear(_LazyLayer, linear.Linear):
    """A ``Linear`` without ``in_features``."""

    _size_name = "in_features"

    def _input_size(self, input: Tensor) -> int:
        self._check_features(input)
        return input.size(-1)

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        return (self.out_features, size) if name == "weight" else (self.out_features,)


class _LazyConv(_LazyLayer):
    _size_name = "in_channels"

    def _input_size(self, input: Tensor) -> int:
        if input.ndim - self._rank not in (1, 2):
            raise RuntimeError(
                f"{self._get_name()}: the input must have {self._rank + 1} or {self._rank + 2} "
                f"dims, but has sizes {list(input.shape)}"
            )
        self._check_features(input)
        return input.size(-self._rank - 1)

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        if size % self.groups:
            raise ValueError(f"groups={self.groups} does not divide the input's {size} channels")
        first, second = (size, self.out_channels)[:: 1 if self.transposed else -1]
        filters = (first, second // self.groups, *self.kernel_size)
        return filters if name == "weight" else (self.out_channels,)


class _LazyNorm(_LazyLayer):
    """As in PyTorch, even a lazy instance norm is affine and keeps statistics by default."""

    _size_name = "num_features"

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats
        super().__init__(*settings, device=device, dtype=dtype, bias=bias)

    def _input_size(self, input: Tensor) -> int:
        self._check_input_dim(input)
        by_instance = isinstance(self, instancenorm._InstanceNorm)
        return input.size(0 if by_instance and input.ndim == self._get_no_batch_dim() else 1)

    def _shape_of(self, name: str, size: int) -> tuple[int, ...]:
        return (size,)


class LazyConv1d(_LazyConv, conv.Conv1d):
    """A ``Conv1d`` without ``in_channels``."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """A ``Conv2d`` without ``in_channels``."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """A ``Conv3d`` without ``in_channels``."""


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d):
    """A ``ConvTranspose1d`` without ``in_channels``."""


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d):
    """A ``ConvTranspose2d`` without ``in_channels``."""


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d):
    """A ``ConvTranspose3d`` without ``in_channels``."""


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """A ``BatchNorm1d`` without ``num_features``."""


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """A ``BatchNorm2d`` without ``num_features``."""


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """A ``BatchNorm3d`` without ``num_features``."""


class LazyInstanceNorm1d(_LazyNorm, instancenorm.InstanceNorm1d):
    """An ``InstanceNorm1d`` without ``num_features``."""


class LazyInstanceNorm2d(_LazyNorm, instancenorm.InstanceNorm2d):
    """An ``InstanceNorm2d`` without ``num_features``."""


class LazyInstanceNorm3d(_LazyNorm, instancenorm.InstanceNorm3d):
    """An ``InstanceNorm3d`` without ``num_features``."""
