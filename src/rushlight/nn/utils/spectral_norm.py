"""Divide a weight by its largest singular value, by a hook that runs before each call."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _derived

__all__ = [
    "SpectralNorm",
    "SpectralNormLoadStateDictPreHook",
    "SpectralNormStateDictHook",
    "remove_spectral_norm",
    "spectral_norm",
]

M = TypeVar("M", bound=Module)


class SpectralNorm:
    """The hook that sets ``name`` from ``name_orig`` and the buffers ``name_u`` and ``name_v``."""

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        weight, u, v = (getattr(module, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = _derived.as_matrix(weight, self.dim)
        with no_grad():
            for _ in range(self.n_power_iterations if do_power_iteration else 0):
                v.copy_(_derived.unit(u @ matrix, self.eps))
                u.copy_(_derived.unit(matrix @ v, self.eps))
        # The copies let a second call come before the first one's backward pass.
        return weight / (u.clone() @ (matrix @ v.clone()))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


class SpectralNormStateDictHook:
    """Notes the layout's version in a state dict."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state_dict: Any, prefix: str, local_metadata: Any) -> None:
        local_metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = 1


class SpectralNormLoadStateDictPreHook:
    """Works out ``name_v`` for a state dict of the first layout, which held the weight instead."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        key = prefix + self.fn.name
        if f"{key}_v" in state_dict or any(key + x not in state_dict for x in ("", "_orig", "_u")):
            return
        original, u = state_dict[f"{key}_orig"].detach(), state_dict[f"{key}_u"]
        sigma = original.norm() / state_dict.pop(key).detach().norm()
        # The shortest v with matrix @ v = sigma * u gives the same weight as was saved.
        state_dict[f"{key}_v"] = _derived.as_matrix(original, self.fn.dim).pinverse() @ u * sigma


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | str | None = None,
) -> M:
    """Keep the weight's largest singular value near 1. Each call in training refines it."""
    hook = SpectralNorm(name, n_power_iterations, _derived.output_dim(module, name, dim), eps)
    weight = _derived.take_parameter(module, name, SpectralNorm)
    setattr(module, f"{name}_orig", weight)
    setattr(module, name, weight.data)  # So that code which initializes the weight still does.
    vectors = _derived.random_units(_derived.as_matrix(weight.detach(), hook.dim), eps)
    for part, vector in zip("uv", vectors):
        module.register_buffer(f"{name}_{part}", vector)
    module.register_forward_pre_hook(hook)
    module._register_state_dict_hook(SpectralNormStateDictHook(hook))
    module._register_load_state_dict_pre_hook(SpectralNormLoadStateDictPreHook(hook))
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Make the weight an ordinary parameter again, with its present value."""
    hook = _derived.take_hook(module, name, SpectralNorm)
    _derived.restore_parameter(module, name, hook.compute_weight(module, False), ("orig", "u", "v"))
    for table in (module._state_dict_hooks, module._load_state_dict_pre_hooks):
        for key, each in list(table.items()):
            if getattr(getattr(each, "hook", each), "fn", None) is hook:
                del table[key]
    return module
