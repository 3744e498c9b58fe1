"""Learn a weight's length and direction separately, by a hook that rebuilds it for each call."""

from __future__ import annotations

import warnings
from typing import Any, TypeVar

from rushlight._ops.standardization import norm_except_dim
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils import _derived

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


class WeightNorm:
    """The hook that sets ``name`` from the parameters ``name_g`` and ``name_v``."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        length, direction = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        return direction * (length / norm_except_dim(direction, 2, self.dim))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: M, name: str = "weight", dim: int | str | None = 0) -> M:
    """Give each slice along ``dim`` a learned length. None or -1 gives the whole weight one."""
    warnings.warn("prefer nn.utils.parametrizations.weight_norm", FutureWarning, stacklevel=2)
    hook = WeightNorm(name, _derived.position(module, name, dim))
    weight = _derived.take_parameter(module, name, WeightNorm)
    lengths = norm_except_dim(weight.detach(), 2, hook.dim)
    module.register_parameter(f"{name}_g", Parameter(lengths))
    module.register_parameter(f"{name}_v", Parameter(weight.data))
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Make the weight an ordinary parameter again, with its present value."""
    weight = _derived.take_hook(module, name, WeightNorm).compute_weight(module)
    _derived.restore_parameter(module, name, weight, ("g", "v"))
    return module
