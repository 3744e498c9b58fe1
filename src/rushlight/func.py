"""Modules as functions of their parameters. PyTorch's transforms, such as ``vmap``, are absent."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from rushlight.nn.modules.module import Module
from rushlight.nn.utils import stateless

__all__ = ["functional_call"]


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: dict[str, Any] | Sequence[dict[str, Any]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Like ``nn.utils.stateless.functional_call``, but the tensors may come in several dicts."""
    given = parameter_and_buffer_dicts
    if not isinstance(given, Mapping):
        merged = dict(ChainMap(*given))
        if len(merged) < sum(map(len, given)):
            raise ValueError("functional_call: a name is in more than one of the dicts")
        given = merged
    return stateless.functional_call(
        module, given, args, kwargs, tie_weights=tie_weights, strict=strict
    )
