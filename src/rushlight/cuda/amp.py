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
    """Return ``amp.custom_fwd(..., device_type="cuda")``."""
    return amp.custom_fwd(fwd, device_type="cuda", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``amp.custom_bwd(..., device_type="cuda")``."""
    return amp.custom_bwd(bwd, device_type="cuda")
