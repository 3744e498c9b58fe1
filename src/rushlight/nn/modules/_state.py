"""Copy a tree of modules into a state dict, and back."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.parameter import Parameter, is_lazy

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


def save_tree(module: Any, destination: Any, prefix: str, keep_vars: bool) -> Any:
    if destination is None:
        destination = OrderedDict()
        destination._metadata = OrderedDict()
    metadata = {"version": module._version}
    if hasattr(destination, "_metadata"):
        destination._metadata[prefix[:-1]] = metadata
    for hook in module._state_dict_pre_hooks.values():
        hook(module, prefix, keep_vars)
    module._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in module._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    for hook in module._state_dict_hooks.values():
        if (changed := hook(module, destination, prefix, metadata)) is not None:
            destination = changed
    return destination


def load_tree(root: Any, state: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"state_dict must be a mapping, not {type(state).__name__}")
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []
    metadata = getattr(state, "_metadata", None) or {}

    def load_subtree(module: Any, part: dict[str, Any], prefix: str) -> None:
        local = dict(metadata.get(prefix[:-1], {}), assign_to_params_buffers=assign)
        module._load_from_state_dict(part, prefix, local, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                start = f"{prefix}{name}."
                load_subtree(child, {k: v for k, v in part.items() if k.startswith(start)}, start)
        for hook in module._load_state_dict_post_hooks.values():
            if hook(module, keys) is not None:
                raise AssertionError("a hook for after loading must edit the keys, and return None")

    load_subtree(root, OrderedDict(state), "")
    if strict:
        for label, names in zip(("Unexpected", "Missing"), keys[::-1]):
            if names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{label} key(s) in state_dict: {listed}.")
    if errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *errors]))
    return keys


def load_tensor(module: Any, name: str, key: str, source: Any, assign: bool) -> str | None:
    """Load one entry, or return why it does not fit."""
    target = (module._parameters if name in module._parameters else module._buffers)[name]
    if not isinstance(source, Tensor):
        return f"{key} must be a Tensor, not {type(source).__name__}."
    if is_lazy(source):
        return None if is_lazy(target) else f"{key} is uninitialized in the state dict."
    if is_lazy(target):
        target.materialize(source.shape)
    if not target.ndim and source.shape == (1,):
        source = source[0]
    if source.shape != target.shape:
        return (
            f"size mismatch for {key}: the state dict has {source.shape}, "
            f"and the model {target.shape}."
        )
    if target._names or source._names:
        try:  # A rehearsal without data, since assigning follows the same rule as copying.
            names = target.detach().to("meta", copy=True).copy_(source.detach().to("meta"))._names
        except RuntimeError as clash:
            return f"name mismatch for {key}: {clash}"
        source = naming.with_names(source, names)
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
