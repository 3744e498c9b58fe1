"""Layers that normalize each channel across a batch."""

from __future__ import annotations

from typing import Any

from rushlight import distributed
from rushlight._core import dtypes
from rushlight._ops.batch_norms import Pair, batch_norm
from rushlight._ops.factories import empty
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.normalization import _Norm

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"]


class _NormBase(_Norm):
    """A norm of each channel that may keep running averages of its statistics."""

    _version = 2  # PyTorch reads this from a state dict, to know that the count is there.
    _ranks: tuple[int, ...] = ()

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_parameters(num_features, device, dtype, weight=affine, bias=affine and bias)
        for name, shape, kind in (
            ("running_mean", num_features, dtype),
            ("running_var", num_features, dtype),
            ("num_batches_tracked", (), dtypes.int64),
        ):
            buffer = empty(shape, device=device, dtype=kind) if track_running_stats else None
            self.register_buffer(name, buffer)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            wanted = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"{self._get_name()}: expected {wanted} input, got {input.ndim}D")

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if self.num_batches_tracked is not None:  # Many published checkpoints have no count.
            count = self.num_batches_tracked
            fallback = count.new_zeros((), device="cpu") if count.is_meta else count
            state_dict.setdefault(prefix + "num_batches_tracked", fallback)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {self._format_settings('eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """Uses the batch's statistics in training, and running averages of them in evaluation.

    With ``momentum=None`` every batch so far counts equally in those averages.
    """

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        count = self.num_batches_tracked if self.training and self.track_running_stats else None
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif count is not None:
            count.add_(1)
            if momentum is None:
                momentum = 1 / int(count)
        by_batch = self.training or (mean is None and variance is None)
        try:
            return self._with_statistics(input, (mean, variance), by_batch, momentum or 0.0)
        except RuntimeError:
            if count is not None:  # A batch that is refused does not count.
                count.sub_(1)
            raise

    def _with_statistics(
        self, input: Tensor, running: Pair, by_batch: bool, momentum: float
    ) -> Tensor:
        return batch_norm(input, *running, self.weight, self.bias, by_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Batch normalization of ``(batch, channels)`` or ``(batch, channels, length)``."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalization of ``(batch, channels, height, width)``."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalization of ``(batch, channels, depth, height, width)``."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalization of any number of dims. In training, the ranks' batches count as one."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *settings, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"SyncBatchNorm: expected at least 2D input, got {input.ndim}D")

    def _with_statistics(
        self, input: Tensor, running: Pair, by_batch: bool, momentum: float
    ) -> Tensor:
        is_shared = self.training and distributed.is_initialized()
        if not is_shared or distributed.get_world_size(self.process_group) < 2:
            return super()._with_statistics(input, running, by_batch, momentum)
        from rushlight.nn.modules import _shared_statistics

        if input.size(1) != self.num_features:
            raise RuntimeError(
                f"SyncBatchNorm: expected {self.num_features} channels, not {input.size(1)}"
            )
        mean, variance, count = _shared_statistics.moments(input, self.process_group)
        unbiased = variance.detach() * (count / (count - 1))
        for average, latest in zip(running, (mean.detach(), unbiased)):
            if average is not None:
                average.lerp_(latest.view(-1).to(average.dtype), momentum)
        result = (input - mean) * (variance + self.eps).rsqrt()
        result = result if self.weight is None else result * self.weight.view(mean.shape)
        result = result if self.bias is None else result + self.bias.view(mean.shape)
        return result.to(input.dtype)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replace each batch norm in ``module`` by one of this class, with the same tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = module.eps, module.momentum, module.affine, module.track_running_stats
            result = cls(module.num_features, *settings, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(result, name, getattr(module, name))
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result
