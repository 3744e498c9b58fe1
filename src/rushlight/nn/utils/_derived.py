"""What the ways of deriving a weight from other tensors have in common."""

from __future__ import annotations

from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.nn import functional
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter, is_lazy


def output_dim(module: Module, name: str, dim: int | str | None) -> int:
    """Return ``dim``, or else the dim of the module's weight that counts its outputs."""
    if dim is None:
        return int(getattr(module, "transposed", False) is True)
    return position(module, name, dim)


def position(module: Module, name: str, dim: Any) -> Any:
    """Return ``dim``, or its position if it names a dim of the module's tensor ``name``."""
    return getattr(module, name)._position(dim) if isinstance(dim, str) else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    weight = weight.rename(None) if weight._names else weight
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def unit(vector: Tensor, eps: float) -> Tensor:
    return functional.normalize(vector, dim=0, eps=eps)


def random_units(matrix: Tensor, eps: float) -> list[Tensor]:
    """Return where to start looking for the first left and right singular vectors."""
    return [unit(matrix.new_empty(size).normal_(), eps) for size in matrix.shape]


def _hook_ids(module: Module, name: str, kind: type[Any]) -> list[int]:
    hooks = module._forward_pre_hooks.items()
    return [key for key, hook in hooks if isinstance(hook, kind) and hook.name == name]


def take_parameter(module: Module, name: str, kind: type[Any]) -> Tensor:
    """Remove and return the parameter that a hook of this kind is about to stand in for."""
    if _hook_ids(module, name, kind):
        raise RuntimeError(f"{name!r} has a {kind.__name__} already")
    if getattr(module, name) is None or is_lazy(module._parameters[name]):
        raise ValueError(f"{kind.__name__} cannot be applied to {name!r}, which has no elements")
    return module._parameters.pop(name)


def take_hook(module: Module, name: str, kind: type[Any]) -> Any:
    if not (found := _hook_ids(module, name, kind)):
        raise ValueError(f"{name!r} of this {module._get_name()} has no {kind.__name__}")
    return module._forward_pre_hooks.pop(found[0])


def restore_parameter(module: Module, name: str, value: Tensor, parts: tuple[str, ...]) -> None:
    for each in (name, *(f"{name}_{part}" for part in parts)):
        delattr(module, each)
    module.register_parameter(name, Parameter(value.detach()))
