"""Autocast: inside a region, each op's inputs are converted as its declaration says."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

from rushlight._core import devices, dtypes, interception
from rushlight._names.use import tensors_in
from rushlight._ops.table import BY_PARTS, FLOAT32, LOWER, WIDEST, Function, Op
from rushlight._tensor.tensor import Tensor


class _State(threading.local):
    def __init__(self) -> None:
        self.enabled: set[str] = set()  # Device types.
        self.dtypes = {"cpu": dtypes.bfloat16}
        self.cache_enabled = True  # Only reported: conversions fuse, so none is kept.
        self.inside_op = False


state = _State()


def is_enabled(device_type: str) -> bool:
    return devices.device(device_type).type in state.enabled


def set_enabled(device_type: str, enabled: bool) -> None:
    kind = devices.device(device_type).type
    if enabled and kind not in state.enabled:
        state.enabled.add(kind)
        # Conversions are part of the op, so whatever watches ops must not see them apart.
        interception.ops.add(_intercept, innermost=True)
    elif not enabled and kind in state.enabled:
        state.enabled.remove(kind)
        interception.ops.remove(_intercept)


def get_dtype(device_type: str) -> dtypes.dtype:
    return state.dtypes.get(devices.device(device_type).type, dtypes.float16)


def set_dtype(device_type: str, dtype: dtypes.dtype) -> None:
    state.dtypes[devices.device(device_type).type] = dtypes.parse(dtype, dtypes.float16)


def _is_eligible(value: object, device_types: Iterable[str]) -> bool:
    return (
        isinstance(value, Tensor)
        and value.dtype.is_floating_point
        and value.dtype is not dtypes.float64
        and value.device.type in device_types
    )


def _eligible(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    return [x for x in tensors_in((*args, *kwargs.values())) if _is_eligible(x, state.enabled)]


def with_tensors_changed(value: Any, change: Function) -> Any:
    """Apply ``change`` to each tensor, wherever it is in nested containers."""
    if type(value) in (list, tuple):
        return type(value)(with_tensors_changed(each, change) for each in value)
    if type(value) is dict:
        return {key: with_tensors_changed(each, change) for key, each in value.items()}
    return change(value) if isinstance(value, Tensor) else value


def converted(value: Any, dtype: dtypes.dtype, device_types: Iterable[str]) -> Any:
    """Convert the tensors that autocast applies to."""
    return with_tensors_changed(
        value, lambda x: x.to(dtype) if _is_eligible(x, device_types) else x
    )


def _chosen_dtype(policy: str, tensors: list[Tensor]) -> dtypes.dtype | None:
    if not tensors:
        return None
    if policy == LOWER:
        return get_dtype(tensors[0].device.type)
    is_mixed = any(each.dtype is not tensors[0].dtype for each in tensors)
    return dtypes.float32 if policy == FLOAT32 or (policy == WIDEST and is_mixed) else None


def _intercept(entry: Op, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
    if state.inside_op or not state.enabled:
        return proceed(*args, **kwargs)
    policy = entry.autocast
    if entry.gpu_autocast and "cuda" in state.enabled:
        tensors = _eligible(args, kwargs)
        policy = entry.gpu_autocast if tensors and tensors[0].is_cuda else policy
    if policy == BY_PARTS:
        return proceed(*args, **kwargs)
    try:
        state.inside_op = True  # How an op is built here must not change its precision.
        if policy and kwargs.get("out") is None:
            tensors = _eligible(args, kwargs)
            if dtype := _chosen_dtype(policy, tensors):
                args, kwargs = converted((args, kwargs), dtype, state.enabled)
        return proceed(*args, **kwargs)
    finally:
        state.inside_op = False
