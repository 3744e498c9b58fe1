"""Call a module with other tensors in place of its own."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["functional_call"]

_ABSENT = object()


def _own_tensors(module: Module) -> dict[str, Tensor]:
    everything = {"remove_duplicate": False, "recurse": True}
    return dict(module.named_parameters("", **everything)) | dict(
        module.named_buffers("", **everything)
    )


def _with_ties(module: Module, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give every name of a shared tensor the value that one of them has."""
    names_by_tensor = defaultdict(list)
    for name, tensor in _own_tensors(module).items():
        names_by_tensor[id(tensor)].append(name)
    completed = dict(given)
    for names in names_by_tensor.values():
        values = [given[name] for name in names if name in given]
        if any(each is not values[0] for each in values):
            raise ValueError(f"{names} are tied, but got different values; pass tie_weights=False")
        if values:
            completed.update(dict.fromkeys(names, values[0]))
    return completed


@contextlib.contextmanager
def _swapped(module: Module, path: str, tensor: Tensor, given: dict[str, Tensor]) -> Iterator[None]:
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    home = next((x for x in (owner._parameters, owner._buffers) if name in x), vars(owner))
    old = home.get(name, _ABSENT)
    if not (old is _ABSENT or old is None or isinstance(old, Tensor)):
        raise TypeError(f"{path!r} is a {type(old).__name__}, not a Tensor")
    if not (tensor is None or isinstance(tensor, Tensor)):
        raise TypeError(f"{path!r} must be given a Tensor, not a {type(tensor).__name__}")
    if isinstance(getattr(type(owner), name, None), property):
        raise TypeError(f"{path!r} is computed from other tensors; replace those instead")
    home[name] = tensor
    try:
        yield
    finally:
        if path in given:  # The module may have assigned to it, as some do to their buffers.
            given[path] = home[name]
        if old is _ABSENT:
            del home[name]
        else:
            home[name] = old


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Any],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Return ``module(*args, **kwargs)``, with the given tensors under their dotted names.

    With ``strict``, they must be exactly the module's parameters and buffers.
    """
    given = parameters_and_buffers
    tensors = _with_ties(module, given) if tie_weights else dict(given)
    if strict and (own := _own_tensors(module).keys()) != tensors.keys():
        raise RuntimeError(
            f"functional_call: Missing key(s): {sorted(own - tensors.keys())}. "
            f"Unexpected key(s): {sorted(tensors.keys() - own)}."
        )
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with contextlib.ExitStack() as swaps:
        for path, tensor in tensors.items():
            swaps.enter_context(_swapped(module, path, tensor, given))
        return module(*args, **(kwargs or {}))
