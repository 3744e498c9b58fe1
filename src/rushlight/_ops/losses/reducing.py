"""What the losses share: checking a target's sizes, and weighting and reducing the terms."""

from __future__ import annotations

from rushlight._core import errors
from rushlight._tensor.tensor import Tensor


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Return the reduction meant, where the two older flags take precedence."""
    if size_average is None and reduce is None:
        return reduction
    by_flags = "mean" if size_average is None or size_average else "sum"
    reduction = by_flags if reduce is None or reduce else "none"
    errors.warn(f"size_average and reduce are deprecated; use {reduction=}")
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction is 'none', 'mean' or 'sum', not {reduction!r}")


def check_sizes(name: str, input: Tensor, target: Tensor, *, broadcasts: bool) -> None:
    if not isinstance(target, Tensor):
        raise TypeError(f"{name}: target must be a Tensor, not {type(target).__name__}")
    if target._layout.shape != input._layout.shape:
        message = f"{name}: target size {list(target.shape)} is not input size {list(input.shape)}"
        if not broadcasts:
            raise ValueError(message)
        errors.warn(f"{message}; broadcasting them is likely to be a mistake")


def rescaled(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else (losses * weight.expand(losses.shape)).to(losses.dtype)
