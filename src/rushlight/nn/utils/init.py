"""Make a module without drawing its parameters."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from rushlight.nn.modules.module import Module

__all__ = ["skip_init"]

M = TypeVar("M", bound=Module)


def skip_init(module_cls: type[M], *args: Any, **kwargs: Any) -> M:
    """Return ``module_cls(*args, **kwargs)`` with unset tensors. It must take ``device``."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"skip_init: {module_cls.__name__} is not a Module")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init: {module_cls.__name__} has no 'device' parameter")
    device = kwargs.pop("device", "cpu")
    return module_cls(*args, **kwargs, device="meta").to_empty(device=device)
