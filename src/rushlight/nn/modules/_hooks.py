"""Hooks on one module and on all modules: registering them, and running them around a call."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from typing import Any

from rushlight._ops.history import RemovableHandle
from rushlight.nn.modules._backward_hooks import FullHooks, Hook, LastOpHooks

Table = OrderedDict[int, Any]
# Laid out as in PyTorch, so that a pickled model holds only plain dicts. A table whose name ends
# with an option marks the ids that were registered with it.
TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class _WrappedHook:
    """A hook for loading, which may want its module. It holds that weakly, to make no cycle."""

    __module__ = "rushlight.nn.modules.module"  # PyTorch's pickles say the same.

    def __init__(self, hook: Hook, module: Any = None) -> None:
        self.hook, self.with_module = hook, module is not None
        if self.with_module:
            self.module = weakref.ref(module)

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module(), *args) if self.with_module else self.hook(*args)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"module": self.module()} if self.with_module else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        _WrappedHook.__init__(self, state["hook"], state.get("module"))


class Hookable:
    """The part of ``Module`` that keeps hooks."""

    _forward_pre_hooks: Table
    _forward_pre_hooks_with_kwargs: Table
    _forward_hooks: Table
    _forward_hooks_with_kwargs: Table
    _forward_hooks_always_called: Table
    _backward_pre_hooks: Table
    _backward_hooks: Table
    _state_dict_pre_hooks: Table
    _state_dict_hooks: Table
    _load_state_dict_pre_hooks: Table
    _load_state_dict_post_hooks: Table
    _is_full_backward_hook: bool | None

    def _start_without_hooks(self) -> None:
        vars(self).update({name: OrderedDict() for name in TABLES}, _is_full_backward_hook=None)

    def _add_hook(
        self, table: str, hook: Hook, prepend: bool = False, **options: bool
    ) -> RemovableHandle:
        hooks = getattr(self, table)
        handle = RemovableHandle(hooks)
        while handle.id in hooks:  # A loaded model has ids from another process.
            handle = RemovableHandle(hooks)
        for option, chosen in options.items():
            marked = getattr(self, f"{table}_{option}")
            for removed in marked.keys() - hooks.keys():
                del marked[removed]
            if chosen:
                marked[handle.id] = True
        hooks[handle.id] = hook
        hooks.move_to_end(handle.id, last=not prepend)
        return handle

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call ``hook(module, args)`` before ``forward``. It may return other arguments."""
        return self._add_hook("_forward_pre_hooks", hook, prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call ``hook(module, args, output)`` after ``forward``. It may return another output."""
        options = {"with_kwargs": with_kwargs, "always_called": always_call}
        return self._add_hook("_forward_hooks", hook, prepend, **options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(module, grad_output)`` in backward passes. It may return other gradients."""
        return self._add_hook("_backward_pre_hooks", hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call ``hook(module, grad_input, grad_output)``, which may return another ``grad_input``.

        Both are tuples, with None for what has no gradient. Keyword arguments are left out.
        """
        return self._add_backward_hook(hook, prepend, full=True)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The deprecated form of a full backward hook, which sees only the module's last op."""
        return self._add_backward_hook(hook, False, full=False)

    def _add_backward_hook(self, hook: Hook, prepend: bool, full: bool) -> RemovableHandle:
        if self._backward_hooks and self._is_full_backward_hook is not full:
            raise RuntimeError("full backward hooks and the older kind cannot be used together")
        self._is_full_backward_hook = full
        return self._add_hook("_backward_hooks", hook, prepend)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(module, prefix, keep_vars)`` before this module enters a state dict."""
        return self._add_hook("_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(module, state_dict, prefix, local_metadata)``, which may edit the dict."""
        return self._add_hook("_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook`` before loading, with the module and what ``_load_from_state_dict`` gets."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        wrapped = _WrappedHook(hook, self if with_module else None)
        return self._add_hook("_load_state_dict_pre_hooks", wrapped)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call ``hook(module, incompatible_keys)`` after loading. It may edit those lists."""
        return self._add_hook("_load_state_dict_post_hooks", hook)


class _AllModules(Hookable):
    def __init__(self) -> None:
        self._start_without_hooks()
        self._parameters_hooks: Table = OrderedDict()
        self._buffers_hooks: Table = OrderedDict()
        self._modules_hooks: Table = OrderedDict()


ALL_MODULES = _AllModules()  # Its hooks run before those of the module itself.


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Add a forward pre-hook to every module."""
    return ALL_MODULES.register_forward_pre_hook(hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Add a forward hook to every module."""
    return ALL_MODULES.register_forward_hook(hook, with_kwargs=with_kwargs, always_call=always_call)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """Add a full backward pre-hook to every module."""
    return ALL_MODULES.register_full_backward_pre_hook(hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """Add a full backward hook to every module."""
    return ALL_MODULES.register_full_backward_hook(hook)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """Add the deprecated kind of backward hook to every module."""
    return ALL_MODULES.register_backward_hook(hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call ``hook(module, name, parameter)`` for each new one. It may return a replacement."""
    return ALL_MODULES._add_hook("_parameters_hooks", hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call ``hook(module, name, buffer)`` for each new one. It may return a replacement."""
    return ALL_MODULES._add_hook("_buffers_hooks", hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call ``hook(module, name, child)`` for each new one. It may return a replacement."""
    return ALL_MODULES._add_hook("_modules_hooks", hook)


def as_registered(module: Any, registry: str, name: str, value: Any) -> Any:
    """Return what the registration hooks make of a new parameter, buffer or child."""
    for hook in list(getattr(ALL_MODULES, f"{registry}_hooks").values()):
        if (changed := hook(module, name, value)) is not None:
            value = changed
    return value


def _backward_taps(module: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
    owners = (ALL_MODULES, module)
    pre_hooks = [hook for owner in owners for hook in owner._backward_pre_hooks.values()]
    hooks: dict[bool, list[Hook]] = {True: [], False: []}
    for owner in owners:
        hooks[bool(owner._is_full_backward_hook)] += owner._backward_hooks.values()
    full = FullHooks(module, pre_hooks, hooks[True]) if pre_hooks or hooks[True] else None
    return full, LastOpHooks(module, hooks[False], args) if hooks[False] else None


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result, done = None, set()

    def run_after(only_always: bool) -> None:
        nonlocal result
        for owner in (ALL_MODULES, module):
            for key, hook in list(owner._forward_hooks.items()):
                is_due = not only_always or key in owner._forward_hooks_always_called
                if is_due and (id(owner), key) not in done:
                    done.add((id(owner), key))
                    given = (args, kwargs) if key in owner._forward_hooks_with_kwargs else (args,)
                    if (changed := hook(module, *given, result)) is not None:
                        result = changed

    try:
        for owner in (ALL_MODULES, module):
            for key, hook in list(owner._forward_pre_hooks.items()):
                if key in owner._forward_pre_hooks_with_kwargs:
                    args, kwargs = hook(module, args, kwargs) or (args, kwargs)
                elif (changed := hook(module, args)) is not None:
                    args = changed if isinstance(changed, tuple) else (changed,)
        full, last_op = _backward_taps(module, args)
        args = full.on_arguments(args) if full else args
        result = module.forward(*args, **kwargs)
        run_after(only_always=False)
    except Exception:
        run_after(only_always=True)
        raise
    if last_op:
        last_op.on_result(result)
    return full.on_result(result) if full else result
