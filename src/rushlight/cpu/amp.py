"""Older spellings of mixed precision on the CPU."""

from typing import Any

from rushlight import amp
from rushlight._core import dtypes

__all__ = ["GradScaler", "autocast"]


class GradScaler(amp.GradScaler):
    """``amp.GradScaler("cpu", ...)``."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)


def autocast(
    enabled: bool = True, dtype: dtypes.dtype = dtypes.bfloat16, cache_enabled: bool = True
) -> Any:
    """Return ``amp.autocast("cpu", ...)``."""
    return amp.autocast("cpu", dtype=dtype, enabled=enabled, cache_enabled=cache_enabled)
