"""Average a model's weights over the course of training, evenly or exponentially."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._ops.factories import zeros
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.nn.modules.module import Module
from rushlight.optim._schedules.base import LRScheduler, Rates, for_each_group
from rushlight.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Both get the average so far, the latest value, and how many values the average holds.
_Average = Callable[[Tensor, Tensor, Any], Tensor]
_AverageInPlace = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> _Average:
    """Return an ``avg_fn`` that gives every model the same weight."""

    @no_grad()
    def even_average(average: Tensor, latest: Tensor, count: Any) -> Tensor:
        return average + (latest - average) / (count + 1)

    return even_average


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """Return an ``avg_fn`` that keeps the share ``decay`` of the old average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")

    @no_grad()
    def fading_average(average: Tensor, latest: Tensor, count: Any) -> Tensor:
        if average.dtype is latest.dtype and average.dtype.is_floating_point:
            return average.lerp(latest, 1 - decay)
        return decay * average + (1 - decay) * latest

    return fading_average


def get_swa_multi_avg_fn() -> _AverageInPlace:
    """Return a ``multi_avg_fn`` that gives every model the same weight."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _AverageInPlace:
    """Return a ``multi_avg_fn`` that keeps the share ``decay`` of the old average."""
    return _in_place(get_ema_avg_fn(decay))


def _in_place(combine: _Average) -> _AverageInPlace:
    @no_grad()
    def update(averages: Sequence[Tensor], latest: Sequence[Tensor], count: Any) -> None:
        for average, value in zip(averages, latest):
            average.copy_(combine(average, value, count))

    return update


class AveragedModel(Module):
    """A copy of ``model`` whose parameters are a running average, by default an even one.

    Buffers are averaged too with ``use_buffers``, and else follow the latest model's.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model)
        if device is not None:
            self.module = self.module.to(device)
        self.register_buffer("n_averaged", zeros((), dtype=dtypes.int64, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take ``model``, as it is now, into the average."""
        averages, latest = self._averaged(self.module), self._averaged(model)
        if self.n_averaged.item() == 0:
            _copy_each(averages, latest)
        else:
            update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
            update(averages, latest, self.n_averaged)
        if not self.use_buffers:
            _copy_each(self.module.buffers(), model.buffers())
        self.n_averaged.add_(1)

    def _averaged(self, model: Module) -> list[Tensor]:
        tensors = [*model.parameters(), *(model.buffers() if self.use_buffers else ())]
        return [each.detach() for each in tensors]


def _copy_each(targets: Iterable[Tensor], sources: Iterable[Tensor]) -> None:
    for target, source in zip(targets, sources):
        target.copy_(source)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Estimate the statistics of ``model``'s batch norms afresh, from one pass over ``loader``.

    Of a batch that is a list or a tuple, the first item is the input.
    """
    momentums = {x: x.momentum for x in model.modules() if isinstance(x, _BatchNorm)}
    if not momentums:
        return
    was_training = model.training
    try:
        for layer in momentums:
            layer.reset_running_stats()
            layer.momentum = None  # An even average of the batches.
        model.train()
        for batch in loader:
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))
    finally:
        for layer, momentum in momentums.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate from where it is to ``swa_lr`` in ``anneal_epochs``, and keeps it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an integer from 0 up, not {anneal_epochs!r}")
        for rate, group in zip(for_each_group("swa_lr", swa_lr, optimizer), optimizer.param_groups):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        step = self._step_count - 1
        if step >= self.anneal_epochs:
            return self._current("swa_lr")
        ratio = self._left(step) / self._left(max(step - 1, 0))
        pairs = zip(self._current(), self._current("swa_lr"))
        return [goal + ratio * (rate - goal) for rate, goal in pairs]

    def _left(self, step: int) -> float:
        """Return the share of the way to ``swa_lr`` that remains at ``step``."""
        done = step / self.anneal_epochs
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done
