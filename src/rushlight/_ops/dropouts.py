"""Kinds of dropout that drop whole channels, or that keep the mean and variance for SELU."""

from __future__ import annotations

from rushlight._core import errors
from rushlight._names import rules
from rushlight._ops.masking import dropout
from rushlight._ops.table import FUNCTION, FUNCTIONAL, op
from rushlight._tensor.tensor import Tensor

_SELU_FLOOR = -1.7580993408473766  # The limit of SELU at minus infinity.


def _is_active(name: str, input: Tensor, p: float, training: bool) -> bool:
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: p must be between 0 and 1, got {p}")
    return bool(p and training and input.numel())


def _mask(name: str, input: Tensor, p: float, leading: int) -> Tensor:
    """Return 0 or ``1 / (1 - p)`` for each position in the first ``leading`` dims."""
    if input.ndim < leading and p < 1:
        raise RuntimeError(f"{name}: the input needs {leading} or more dims, but has {input.ndim}")
    return dropout(input.new_ones(input.shape[:leading] + (1,) * (input.ndim - leading)), p)


def _drop_channels(
    name: str, input: Tensor, p: float, training: bool, inplace: bool, leading: int
) -> Tensor:
    if not _is_active(name, input, p, training):
        return input
    mask = _mask(name, input, p, leading)
    return input.mul_(mask) if inplace else input * mask


@op(forms=FUNCTION, inplace=FUNCTION, names=rules.keep)
def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """While training, zero each example's channels (dim 1) with probability ``p``."""
    return _drop_channels("feature_dropout", input, p, train, False, 2)


@op(forms=FUNCTIONAL, names=rules.keep)
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """While training, zero whole channels of ``([batch,] channels, length)``."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: the input needs 2 or 3 dims, but has {input.ndim}")
    return _drop_channels("dropout1d", input, p, training, inplace, input.ndim - 1)


@op(forms=FUNCTIONAL, names=rules.keep)
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """While training, zero whole channels of ``(batch, channels, height, width)``."""
    if input.ndim != 4:
        message = f"dropout2d: the input has {input.ndim} dims, not 4; dim 1 is taken as channels"
        errors.warn(message)
    return _drop_channels("dropout2d", input, p, training, inplace, 2)


@op(forms=FUNCTIONAL, names=rules.keep)
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """While training, zero whole channels of ``([batch,] channels, depth, height, width)``."""
    if input.ndim not in (4, 5):
        message = (
            f"dropout3d: the input has {input.ndim} dims, not 4 or 5; dim 0 is taken as channels"
        )
        errors.warn(message)
    return _drop_channels("dropout3d", input, p, training, inplace, 2 if input.ndim == 5 else 1)


def _saturate(
    name: str, input: Tensor, p: float, training: bool, inplace: bool, leading: int
) -> Tensor:
    """Set elements to SELU's floor, then scale and shift back to mean 0 and variance 1."""
    if not _is_active(name, input, p, training):
        return input
    kept = (_mask(name, input, p, leading) != 0).to(input.dtype)
    gain = ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5 if p < 1 else 0.0
    scale, shift = kept * gain, (1 - p - kept) * (gain * _SELU_FLOOR)
    return input.mul_(scale).add_(shift) if inplace else input * scale + shift


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION, names=rules.keep)
def alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    train: bool | None = None,
) -> Tensor:
    """While training, drop elements in a way that keeps mean 0 and variance 1."""
    training = training if train is None else train
    return _saturate("alpha_dropout", input, p, training, inplace, input.ndim)


@op(forms=FUNCTION | FUNCTIONAL, inplace=FUNCTION, names=rules.keep)
def feature_alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    train: bool | None = None,
) -> Tensor:
    """Apply ``alpha_dropout`` to each example's channels (dim 1) as wholes."""
    training = training if train is None else train
    return _saturate("feature_alpha_dropout", input, p, training, inplace, 2)


@op(forms=FUNCTION, names=rules.keep)
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """Return ``dropout``, and which elements were kept."""
    mask = dropout(input.new_ones(input.shape), p, train is None or train)
    return input * mask, mask != 0
