"""Older spellings of mixed precision on CUDA. With no device they leave results as they are."""

from collections.abc import Callable
from typing import Any

from rushlight import amp
from rushlight._core import dtypes

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]


class GradScaler(amp.GradScaler):
    """``amp.GradScaler("cuda", ...)``."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


def autocast(
    enabled: bool = True, dtype: dtypes.dtype = dtypes.float16, cache_enabled: bool = True
) -> Any:
    """Return ``amp.autocast("cuda", ...)``."""
    return amp.autocast("cuda", dtype=dtype, enabled=enabled, cache_enabled=cache_enabled)


def custom_fwd(fwd: Callable[..., Any] | None = None, *, cast_inputs: Any = None) -> Any:
    """Return ``fwd``: inputs are cast only under CUDA's autocast, which is never on."""
    return custom_fwd if fwd is None else fwd


def custom_bwd(bwd: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``bwd``, for which there is no state of CUDA's autocast to restore."""
    return bwd
