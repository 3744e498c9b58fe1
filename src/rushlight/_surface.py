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

# Aliases that PyTorch offers only as methods, though their ops are functions too.
NOT_FUNCTIONS = frozenset({"absolute_", "nelement"})


def claim(module: str, namespace: Mapping[str, Any], names: Iterable[str]) -> None:
    """Make ``module`` the home of those named functions and classes that have no public one."""
    for name in names:
        if _is_homeless(namespace[name]):
            namespace[name].__module__ = module


def claim_ops(top_level: Mapping[str, Any], names: Iterable[str]) -> None:
    """Give every op one home: a namespace, else the top level, else ``Tensor``."""
    for name, offered in table.namespaces.items():
        claim(f"rushlight.{name}", offered, offered)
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
