"""Copy a state dict into a tree of modules."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.parameter import Parameter

EXTRA_STATE = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        missing_keys, unexpected_keys = self
        return f"_IncompatibleKeys({missing_keys=}, {unexpected_keys=})"


_IncompatibleKeys.__module__ = "rushlight.nn.modules.module"  # PyTorch's pickles say the same.


def own_tensors(module: Any) -> dict[str, Tensor]:
    """Return what a module itself, without its children, puts in a state dict."""
    left_out = module._non_persistent_buffers_set
    entries = [*module._parameters.items(), *module._buffers.items()]
    return {name: each for name, each in entries if each is not None and name not in left_out}


def load_tree(root: Any, state: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"state_dict must be a mapping, not {type(state).__name__}")
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []
    _load_subtree(root, dict(state), "", assign, keys, errors)
    if strict:
        for label, names in zip(("Unexpected", "Missing"), keys[::-1]):
            if names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{label} key(s) in state_dict: {listed}.")
    if errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *errors]))
    return keys


def _load_subtree(
    module: Any,
    state: dict[str, Any],
    prefix: str,
    assign: bool,
    keys: _IncompatibleKeys,
    errors: list[str],
) -> None:
    module._load_from_state_dict(
        state, prefix, {"assign_to_params_buffers": assign}, True, *keys, errors
    )
    for name, child in module._modules.items():
        if child is not None:
            start = f"{prefix}{name}."
            part = {key: value for key, value in state.items() if key.startswith(start)}
            _load_subtree(child, part, start, assign, keys, errors)


def load_tensor(module: Any, name: str, key: str, source: Any, assign: bool) -> str | None:
    """Load one entry, or return why it does not fit."""
    target = (module._parameters if name in module._parameters else module._buffers)[name]
    if not isinstance(source, Tensor):
        return f"{key} must be a Tensor, not {type(source).__name__}."
    if not target.ndim and source.shape == (1,):
        source = source[0]
    if source.shape != target.shape:
        return (
            f"size mismatch for {key}: the state dict has {source.shape}, "
            f"and the model {target.shape}."
        )
    if not assign:
        if target.is_meta and not source.is_meta:
            warnings.warn(
                f"{key} is on the meta device, so copying to it keeps no data; pass assign=True",
                stacklevel=2,
            )
        with no_grad():
            target.copy_(source)
    elif not isinstance(target, Parameter):
        setattr(module, name, source)
    elif isinstance(source, Parameter):
        setattr(module, name, source.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, Parameter(source, target.requires_grad))
    return None
