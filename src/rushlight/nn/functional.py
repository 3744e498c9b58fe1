"""Layers, activations and losses as functions.

Most are declared in the op table. Those here differ in signature from the op of the same name.
"""

from __future__ import annotations

import typing as _typing
import warnings as _warnings

from rushlight._ops import activations as _activations
from rushlight._ops import normalization as _normalization
from rushlight._ops import table as _table
from rushlight._tensor.tensor import Tensor
from rushlight.nn import grad  # noqa: F401

globals().update(_table.functionals, relu_=_table.functions["relu_"])
__all__ = sorted({*_table.functionals, "relu", "relu_", "softmax", "softmin", "log_softmax"})

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Replace negative elements by zero."""
    return input.relu_() if inplace else _activations.relu(input)


def _implied_dim(name: str, input: Tensor, stacklevel: int) -> int:
    dim = 0 if input.ndim in (0, 1, 3) else 1
    _warnings.warn(f"{name} without a dim is deprecated; pass dim={dim}", stacklevel=stacklevel)
    return dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _typing.Any = None
) -> Tensor:
    """Return ``exp(input)`` scaled to sum to one along ``dim``."""
    dim = _implied_dim("softmax", input, _stacklevel) if dim is None else dim
    return _normalization.softmax(input, dim, dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _typing.Any = None
) -> Tensor:
    """Return the ``softmax`` of ``-input``."""
    dim = _implied_dim("softmin", input, _stacklevel) if dim is None else dim
    return _normalization.softmax(-input, dim, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _typing.Any = None
) -> Tensor:
    """Return the logarithm of ``softmax``, without forming it."""
    dim = _implied_dim("log_softmax", input, _stacklevel) if dim is None else dim
    return _normalization.log_softmax(input, dim, dtype)
