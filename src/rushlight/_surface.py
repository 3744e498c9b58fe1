"""Which names are public, and where pickles find them.

A pickle stores the module of each function and class, and must load in every later release. So
whatever a private module defines takes the name of the public module that offers it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any

from rushlight._ops import table
from rushlight._ops.history import RemovableHandle
from rushlight._tensor.tensor import Tensor

# The op table also makes functions of these, but PyTorch offers them only as methods.
_METHODS_ONLY = """
    absolute_ add_ addcdiv_ addcmul_ addmm_ arctan2_ atan2_ baddbmm_ bitwise_and_
    bitwise_left_shift_ bitwise_not_ bitwise_or_ bitwise_right_shift_ bitwise_xor_ copysign_
    cumprod_ cumsum_ div_ divide_ eq_ floor_divide_ fmod_ ge_ greater_ greater_equal_ gt_ hypot_
    index_add_ index_copy_ index_fill_ le_ lerp_ less_ less_equal_ logical_and_ logical_not_
    logical_or_ logical_xor_ lt_ masked_fill_ mul_ multiply_ ne_ nelement not_equal_ pow_
    remainder_ scatter_ scatter_add_ sgn_ sign_ sub_ subtract_ tril_ triu_ true_divide_
"""
NOT_FUNCTIONS = frozenset(_METHODS_ONLY.split())
NOT_FUNCTIONALS = frozenset(["sigmoid_", "tanh_"])


def claim(module: str, namespace: Mapping[str, Any], names: Iterable[str]) -> None:
    """Make ``module`` the home of those named functions and classes that have no public one."""
    for name in names:
        if _is_homeless(namespace[name]):
            namespace[name].__module__ = module


def claim_ops(top_level: Mapping[str, Any], names: Iterable[str]) -> None:
    """Give every op one home: ``nn.functional``, else the top level, else ``Tensor``."""
    claim("rushlight.nn.functional", table.functionals, table.functionals.keys() - NOT_FUNCTIONALS)
    claim("rushlight", top_level, names)
    for name, method in vars(Tensor).items():
        if _is_homeless(method):
            method.__module__, method.__qualname__ = "rushlight", f"Tensor.{name}"
    RemovableHandle.__module__ = "rushlight.utils.hooks"  # Tensors make them before that loads.


def _is_homeless(obj: Any) -> bool:
    return (
        isinstance(obj, (FunctionType, type))
        and obj.__module__.startswith("rushlight.")
        and "._" in obj.__module__
    )
