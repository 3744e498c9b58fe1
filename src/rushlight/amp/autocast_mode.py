"""Regions in which products run in a half type, and fragile ops in float32."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rushlight._backends.cuda import driver
from rushlight._core import devices, dtypes
from rushlight._ops import casting

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_F = TypeVar("_F", bound=Callable[..., Any])
_HALF_TYPES = (dtypes.bfloat16, dtypes.float16)


def is_autocast_available(device_type: str) -> bool:
    """Return whether ``autocast`` takes this device type."""
    return devices.device(device_type).type not in ("meta", "lazy")


class autocast:
    """A context manager or decorator that sets the calling thread's mixed precision."""

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type must be a string, not {device_type!r}")
        if not is_autocast_available(device_type):
            raise RuntimeError(f"autocast is not available for {device_type!r}")
        self.device = device_type
        self.fast_dtype = dtype or casting.get_dtype(device_type)
        self._enabled = bool(enabled) and self._is_possible()
        self._cache_enabled = cache_enabled
        self._outer: list[tuple[bool, dtypes.dtype, bool, bool]] = []

    def _is_possible(self) -> bool:
        kind = devices.device(self.device).type
        if kind != "cpu" and not (kind == "cuda" and driver.probe()[0]):
            problem = f"there is no {self.device} device"
        elif self.fast_dtype not in _HALF_TYPES:
            problem = f"it takes bfloat16 or float16, not {self.fast_dtype}"
        else:
            return True
        warnings.warn(f"autocast is disabled: {problem}", stacklevel=3)
        return False

    def _set(self, enabled: bool, dtype: dtypes.dtype, cache: bool, inside_op: bool) -> None:
        casting.set_enabled(self.device, enabled)
        casting.set_dtype(self.device, dtype)
        casting.state.cache_enabled, casting.state.inside_op = cache, inside_op

    def __enter__(self) -> autocast:
        device, cache = self.device, casting.state.cache_enabled
        outer = casting.is_enabled(device), casting.get_dtype(device), cache
        self._outer.append((*outer, casting.state.inside_op))
        cache = cache if self._cache_enabled is None else self._cache_enabled
        self._set(self._enabled, self.fast_dtype, cache, False)
        return self

    def __exit__(self, *error: object) -> None:
        self._set(*self._outer.pop())

    def __call__(self, function: _F) -> _F:
        @functools.wraps(function)
        def in_region(*args: Any, **kwargs: Any) -> Any:
            # A new one for each call, since threads may share the function.
            with autocast(self.device, self.fast_dtype, self._enabled, self._cache_enabled):
                return function(*args, **kwargs)

        return cast(_F, in_region)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: Any = None
) -> Any:
    """Decorate a ``Function``'s forward. With ``cast_inputs`` it runs in that dtype alone."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = casting.is_enabled(device_type)
        ctx._dtype = casting.get_dtype(device_type)
        ctx._fwd_used_autocast = enabled and cast_inputs is None
        if not enabled or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        with autocast(device_type, enabled=False):
            args, kwargs = casting.converted((args, kwargs), cast_inputs, [device_type])
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate a ``Function``'s backward, so that it runs in the precision that its forward did."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *grads)

    return backward
