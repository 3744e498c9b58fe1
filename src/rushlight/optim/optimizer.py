"""The base of every optimizer: parameter groups, state, and the barriers around ``step``."""

from __future__ import annotations

import copy
import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._core import interception
from rushlight._ops.history import RemovableHandle, add_hook
from rushlight._runtime import barrier, observers
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor

__all__ = [
    "Optimizer",
    "ParamsT",
    "StateDict",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

ParamsT = Iterable[Tensor | tuple[str, Tensor] | dict[str, Any]]
StateDict = dict[str, Any]
_Hook = Callable[..., Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


required = _Required()  # As a default, marks an option that every group must be given.


_before_any_step: dict[int, _Hook] = {}
_after_any_step: dict[int, _Hook] = {}


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """Give every optimizer a step pre-hook, which runs before its own."""
    return add_hook(_before_any_step, hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """Give every optimizer a step post-hook, which runs after its own."""
    return add_hook(_after_any_step, hook)


def _with_barriers(step: Callable[..., Any]) -> Callable[..., Any]:
    """Make a ``step`` method run the hooks, and end in a barrier."""

    @functools.wraps(step)
    def outermost(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if self._inside_step:  # Reached through super().
            return step(self, *args, **kwargs)
        name = f"Optimizer.step#{type(self).__name__}.step"
        return interception.ranges.call(name, hooked, self, args, kwargs)

    def hooked(self: Optimizer, args: Any, kwargs: Any) -> Any:
        barrier.settle_checks()  # A bad batch must raise before any state changes.
        try:
            self._inside_step = self._has_stepped = True
            for hook in (*_before_any_step.values(), *self._hooks_on("step_pre")):
                if (changed := hook(self, (self, *args), kwargs)) is not None:
                    args, kwargs = _replaced_arguments(changed)
            result = step(self, *args, **kwargs)
            for hook in (*self._hooks_on("step_post"), *_after_any_step.values()):
                hook(self, (self, *args), kwargs)
        finally:
            self._inside_step = False
        barrier.flush(observers.STEP)
        return result

    setattr(outermost, "_has_barriers", True)  # noqa: B010
    return outermost


def _replaced_arguments(changed: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not (isinstance(changed, tuple) and len(changed) == 2):
        raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), not {changed!r}")
    return tuple(changed[0][1:]), changed[1]


class Optimizer:
    """Holds groups of parameters, each with its options, and a dict of state for each parameter.

    A subclass passes its default options to ``__init__`` and defines ``step``. The end of any
    subclass's ``step`` is a barrier.
    """

    # Class-level, because optimizers that wrap another often skip __init__.
    _inside_step = False
    _has_stepped = False
    _hook_tables: dict[str, dict[int, _Hook]] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not hasattr(cls.step, "_has_barriers"):
            setattr(cls, "step", _with_barriers(cls.step))  # noqa: B010

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or of dicts, not one tensor")
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    @_with_barriers
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. ``closure`` computes the loss and its gradients afresh."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif param.grad is not None:
                    if param.grad.requires_grad:
                        param.grad.detach_()
                    param.grad.zero_()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add ``param_group["params"]``; options that the dict lacks take their defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        params, names = _tensors_and_names(param_group["params"])
        if len(set(params)) < len(params):
            warnings.warn("a parameter group has duplicate parameters", stacklevel=3)
        if not set(params).isdisjoint(_all_params(self.param_groups)):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        if any(("param_names" in x) != ("param_names" in param_group) for x in self.param_groups):
            raise ValueError("either every parameter group has names, or none has")
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group lacks the required option {name}")
        self.param_groups.append(param_group)

    def state_dict(self) -> StateDict:
        """Return the state and the groups, with each parameter replaced by its position."""
        for hook in self._hooks_on("state_dict_pre"):
            hook(self)
        positions: dict[Any, int] = {}
        for position, param in enumerate(_all_params(self.param_groups)):
            positions.setdefault(param, position)
        saved = {
            "state": {positions.get(key, key): state for key, state in self.state.items()},
            "param_groups": [
                _options(group) | {"params": [positions[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._through_hooks("state_dict_post", saved)

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over saved state and options. Parameters are matched by position."""
        saved = self._through_hooks("load_state_dict_pre", dict(state_dict))
        groups = copy.deepcopy(saved["param_groups"])
        ours, theirs = ([len(x["params"]) for x in each] for each in (self.param_groups, groups))
        if ours != theirs:
            raise ValueError(
                f"the state dict has parameter groups of sizes {theirs}, "
                f"but the optimizer's have sizes {ours}"
            )
        params = dict(zip(_all_params(groups), _all_params(self.param_groups)))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in saved["state"].items():
            state[params.get(key, key)] = _suited(value, params[key]) if key in params else value
        for group, current in zip(groups, self.param_groups):
            group["params"] = current["params"]
            if "param_names" in current:
                group.setdefault("param_names", current["param_names"])
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._hooks_on("load_state_dict_post"):
            hook(self)

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call ``hook(optimizer, args, kwargs)`` before each step. It may return new arguments."""
        return self._add_hook("step_pre", hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call ``hook(optimizer, args, kwargs)`` after each step."""
        return self._add_hook("step_post", hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(optimizer)`` before a state dict is made."""
        return self._add_hook("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(optimizer, state_dict)`` on each new state dict. It may return another."""
        return self._add_hook("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(optimizer, state_dict)`` before loading. It may return another dict."""
        return self._add_hook("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call ``hook(optimizer)`` after loading."""
        return self._add_hook("load_state_dict_post", hook, prepend)

    def _add_hook(self, event: str, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        self._hook_tables = self._hook_tables or {}
        hooks = self._hook_tables.setdefault(event, {})
        handle = RemovableHandle(hooks)
        later = {key: hooks.pop(key) for key in list(hooks)} if prepend else {}
        hooks.update({handle.id: hook} | later)
        return handle

    def _hooks_on(self, event: str) -> list[_Hook]:
        return list(self._hook_tables.get(event, {}).values()) if self._hook_tables else []

    def _through_hooks(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in self._hooks_on(event):
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        return state_dict

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for position, group in enumerate(self.param_groups):
            lines += [""] * bool(position) + [f"Parameter Group {position}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(_options(group))]
        return "\n".join([*lines, ")"])


def _all_params(groups: Iterable[dict[str, Any]]) -> Iterable[Any]:
    return itertools.chain.from_iterable(group["params"] for group in groups)


def _options(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}


def _tensors_and_names(given: Any) -> tuple[list[Tensor], list[str]]:
    """Split a group's ``params``: a tensor, or an iterable of tensors or of (name, tensor)."""
    if isinstance(given, set):
        raise TypeError("parameters must come in a fixed order, which a set lacks; use a list")
    entries = [given] if isinstance(given, Tensor) else list(given)
    names = [entry[0] for entry in entries if isinstance(entry, tuple)]
    params = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
    if 0 < len(names) < len(params):
        raise ValueError("either every parameter has a name, or none has")
    for param in params:
        if not isinstance(param, Tensor):
            raise TypeError(f"only tensors can be optimized, not {type(param).__name__}")
        if not (param.is_leaf or param.retains_grad):
            raise ValueError("can't optimize a non-leaf Tensor: backward() gives it no gradient")
    return params, names


def _suited(value: Any, param: Tensor) -> Any:
    """Return loaded state with its tensors, step counts apart, in ``param``'s dtype and device.

    Those of its shape take its names.
    """
    if isinstance(value, Tensor):
        dtype = param.dtype if param.dtype.is_floating_point else value.dtype
        if value.shape == param.shape and (value._names or param._names):
            naming.check_gradient("load_state_dict", value, param._names, param.shape)
            value = naming.with_names(value, param._names)
        return value.to(device=param.device, dtype=dtype)
    if isinstance(value, dict):
        return {key: x if key == "step" else _suited(x, param) for key, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_suited(each, param) for each in value)
    return value
