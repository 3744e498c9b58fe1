"""Limit the size of gradients, without waiting for their values."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight._ops.copies import stack
from rushlight._ops.factories import zeros
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_"]

Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _grads(parameters: Tensors) -> list[Tensor]:
    return [each._grad for each in _listed(parameters) if each._grad is not None]


def get_total_norm(
    tensors: Tensors,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Return the norm of all elements taken as one vector. ``foreach`` changes nothing."""
    parts, order = _listed(tensors), float(norm_type)
    if not parts:
        return zeros(())
    with no_grad():
        total = stack([part.norm(order) for part in parts]).norm(order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the total norm of order {order} is non-finite, and cannot be clipped")
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale gradients whose norm is ``total_norm`` down to at most ``max_norm``."""
    with no_grad():
        scale = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
        for grad in _grads(parameters):
            grad.mul_(scale)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients together to a norm of at most ``max_norm``; return the norm before."""
    listed = _listed(parameters)
    if not listed and isinstance(parameters, Iterator):
        warnings.warn("clip_grad_norm_: the parameters are an exhausted iterator", stacklevel=2)
    total = get_total_norm(_grads(listed), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(listed, max_norm, total)
    return total


def clip_grad_norm(*args: Any, **kwargs: Any) -> Tensor:
    """The deprecated name of ``clip_grad_norm_``."""
    warnings.warn("clip_grad_norm is now called clip_grad_norm_", FutureWarning, stacklevel=2)
    return clip_grad_norm_(*args, **kwargs)


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of each gradient to within ``clip_value`` of zero."""
    limit = float(clip_value)
    with no_grad():
        for grad in _grads(parameters):
            grad.clamp_(-limit, limit)
