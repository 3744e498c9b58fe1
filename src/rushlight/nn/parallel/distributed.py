"""PyTorch's wrapper that averages gradients between processes."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rushlight import distributed
from rushlight._core import devices
from rushlight._nests import tensors_within
from rushlight._ops.casting import with_tensors_changed
from rushlight._ranks.packing import end_to_end, write
from rushlight._tensor import backward, host, tape
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Starts every rank from the first one's weights, and averages gradients as backward ends.

    Any parameter may go unused on any rank, so ``find_unused_parameters`` changes nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(
                "DistributedDataParallel: a rank has one device; start a rank for each"
            )
        self.module, self.process_group = module, _joined(process_group)
        self.device_ids = list(device_ids) if device_ids else None
        self.broadcast_buffers = broadcast_buffers
        self.find_unused_parameters = find_unused_parameters
        self.bucket_bytes_cap = int((bucket_cap_mb or 25) * 2**20)
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._require_same_model()
        if init_sync:
            self._broadcast(
                [*module.parameters(), *(module.buffers() if broadcast_buffers else ())]
            )
        self._watch_parameters()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.broadcast_buffers and self.require_forward_param_sync:
            self._broadcast(list(self.module.buffers()))
        if self.device_ids:
            device = devices.parse(self.device_ids[0])
            inputs, kwargs = with_tensors_changed((inputs, kwargs), lambda x: x.to(device))
        result = self.module(*inputs, **kwargs)
        self.require_forward_param_sync = tape.mode.enabled and self.require_backward_grad_sync
        if tape.mode.enabled:
            self._is_armed = self.require_backward_grad_sync
        # Its results' hooks serve a second backward pass, and a rank that used no parameter.
        for each in tensors_within(result) if self.require_forward_param_sync else ():
            if each.grad_fn is not None:
                each.register_hook(functools.partial(_on_gradient, weakref.ref(self), True))
        return result

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Let the gradients of forward passes made here add up locally, until one made outside."""
        before = self.require_backward_grad_sync
        try:
            self.require_backward_grad_sync = False
            yield
        finally:
            self.require_backward_grad_sync = before

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not _joined(None):
            raise RuntimeError("DistributedDataParallel can be copied only in the default group")
        return vars(self) | {"process_group": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"process_group": _joined(None)})
        self._watch_parameters()

    def _require_same_model(self) -> None:
        named = (*self.module.named_parameters(), *self.module.named_buffers())
        models: list[Any] = [None] * self.process_group.size()
        own = [(name, f"{each.dtype}{list(each.shape)}") for name, each in named]
        distributed.all_gather_object(models, own, self.process_group)
        for rank, model in enumerate(models):
            for first, other in itertools.zip_longest(
                models[0], model, fillvalue=("nothing", "more")
            ):
                if first[1] != other[1]:
                    raise RuntimeError(
                        f"DistributedDataParallel: the ranks' models differ: rank 0 has "
                        f"{' '.join(first)} where rank {rank} has {' '.join(other)}"
                    )

    def _watch_parameters(self) -> None:
        self._is_armed = False
        for each in self.module.parameters():
            if each.requires_grad:
                each.register_post_accumulate_grad_hook(
                    functools.partial(_on_gradient, weakref.ref(self), False)
                )

    def _broadcast(self, tensors: list[Tensor]) -> None:
        if self.process_group.size() == 1:
            return
        for bucket in _buckets(tensors, self.bucket_bytes_cap):
            joined = end_to_end(bucket)
            distributed.broadcast(joined, group=self.process_group, group_src=0)
            if self.process_group.rank():
                write(bucket, joined)

    def _average(self) -> None:
        """A gradient that no rank has stays None, so that optimizers leave its parameter alone."""
        self._is_armed, group = False, self.process_group
        parameters = list(self.module.parameters())
        is_used = host.adopt(np.array([each.grad is not None for each in parameters]))
        distributed.all_reduce(is_used, distributed.ReduceOp.MAX, group)
        grads = []
        for each in itertools.compress(parameters, is_used.tolist()):
            each.grad = each.detach().clone().zero_() if each.grad is None else each.grad
            grads.append(each.grad)
        buckets = _buckets(grads, self.bucket_bytes_cap)
        # All are recorded before any is read, so that they join the backward pass's plan.
        shares = [end_to_end(bucket) / group.size() for bucket in buckets]
        for bucket, share in zip(buckets, shares):
            distributed.all_reduce(share, group=group)
            write(bucket, share)


def _joined(group: Any) -> distributed.ProcessGroup:
    if distributed.get_rank(group) < 0:
        raise ValueError("DistributedDataParallel: this rank is not in the group")
    return group or distributed.group.WORLD


def _on_gradient(reference: Any, arms: bool, _: Tensor) -> None:
    wrapper, running = reference(), backward.current()
    while running is not None and running.outer is not None:  # A reentrant checkpoint nests passes.
        running = running.outer
    if wrapper is None or running is None or not (arms or wrapper._is_armed):
        return
    if running.fills and wrapper._average not in running.at_end:
        running.at_end.append(wrapper._average)


def _buckets(tensors: list[Tensor], nbytes: int) -> list[list[Tensor]]:
    """Group tensors of one dtype and device. A bucket is closed once it has ``nbytes``."""
    buckets: list[list[Tensor]] = []
    filling: dict[Any, tuple[list[Tensor], int]] = {}
    for each in tensors:
        bucket, size = filling.get(key := (each.dtype, each.device), ([], nbytes))
        if size >= nbytes:
            buckets.append(bucket := [])
            size = 0
        bucket.append(each)
        filling[key] = bucket, size + each.nbytes
    return buckets
