"""Small pieces that distributions share, and that users' own distributions import."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes
from rushlight._core.names import Names, padded, unified
from rushlight._ops import arranging, factories, sampling
from rushlight._ops.named import explaining
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Return tensors of one shape and names. Numbers take the first tensor's dtype and device."""
    if not all(isinstance(each, (Tensor, numbers.Real)) for each in values):
        found = ", ".join(type(each).__name__ for each in values)
        raise ValueError(f"broadcast_all: expected tensors and numbers, but got {found}")
    first = next((each for each in values if isinstance(each, Tensor)), None)
    options: dict[str, Any] = {"dtype": dtypes.get_default_dtype()}
    if first is not None:
        options = {"dtype": first.dtype, "device": first.device}
    tensors = [x if isinstance(x, Tensor) else factories.tensor(x, **options) for x in values]
    if not any(each._names for each in tensors):
        return arranging.broadcast_tensors(*tensors)
    with explaining("broadcast_all", *tensors):
        names = unified(*(each.names for each in tensors))
    return tuple(naming.with_names(x, names) for x in arranging.broadcast_tensors(*tensors))


def _named_after(source: Tensor, result: Tensor, dropped: int = 0, added: int = 0) -> Tensor:
    """Name a result whose last dims are ``source``'s, less ``dropped`` and plus ``added``."""
    if not source._names:
        return result
    names: Names = source._names[: source.ndim - dropped] + (None,) * added
    return naming.with_names(result, padded(names, result.ndim))


def _unnamed(tensor: Tensor) -> Tensor:
    return tensor.rename(None) if tensor._names else tensor


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Convert log-odds if ``is_binary``, and else log-weights along the last dim."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keep probabilities one epsilon away from 0 and 1."""
    eps = dtypes.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Return finite log-odds if ``is_binary``, and else finite log-probabilities."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property:
    """A property that is computed once. It has a history even if first read under ``no_grad``."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def _triangle(size: int, diag: int, like: Tensor) -> Tensor:
    return like.new_ones((size, size), dtype=dtypes.bool_).tril(diag)


def _triangle_side(count: int, diag: int) -> int:
    """Return the size of the matrix that has ``count`` elements on or below diagonal ``diag``."""
    size = 0
    while (held := sum(min(max(row + diag + 1, 0), size) for row in range(size))) < count:
        size += 1
    if held != count:
        raise ValueError(f"{count} elements do not fill a triangle below diagonal {diag}")
    return size or max(-diag, 0)


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """Return the elements on or below diagonal ``diag``, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"tril_matrix_to_vec: a matrix of size {size} has no diagonal {diag}")
    return mat[..., _triangle(size, diag, mat)]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """Undo ``tril_matrix_to_vec``, with zeros above the diagonal."""
    size = _triangle_side(vec.shape[-1], diag)
    matrix = vec.new_zeros((*vec.shape[:-1], size, size))
    matrix[..., _triangle(size, diag, vec)] = vec
    return _named_after(vec, matrix, dropped=1, added=2)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """Sum over the last ``dim`` dims."""
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: tuple[int, ...], dtype: dtypes.dtype, device: Any) -> Tensor:
    return sampling.randn(shape, dtype=dtype, device=device)
