"""TorchScript's entry points. Every program is compiled anyway, so code is left as Python."""

from __future__ import annotations

import builtins
import contextlib
import copy
import types
import typing
from collections.abc import Callable
from typing import Any, Final, Generic, NoReturn, TypeVar

from rushlight.jit import _replaying, _traced_modules
from rushlight.nn.modules.module import Module

__all__ = [
    "Attribute",
    "Final",
    "Future",
    "RecursiveScriptModule",
    "ScriptFunction",
    "ScriptModule",
    "TracerWarning",
    "annotate",
    "export",
    "fork",
    "freeze",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "load",
    "optimize_for_inference",
    "optimized_execution",
    "save",
    "script",
    "script_if_tracing",
    "script_method",
    "trace",
    "trace_module",
    "unused",
    "wait",
]

T = TypeVar("T")


class ScriptModule(Module):
    """A base class for modules that were written to be scripted. They run as any other."""

    def save(self, f: Any, **options: Any) -> NoReturn:
        save(self, f)


class RecursiveScriptModule(ScriptModule):
    """Named in ``isinstance`` checks. ``script`` never makes one."""


class ScriptFunction:
    """Named in ``isinstance`` checks. ``script`` never makes one."""


class TracerWarning(Warning):
    """Named in warning filters. It is never issued."""


def script(obj: T, *args: Any, **options: Any) -> T:
    """Return ``obj``: a module, a function, a class, a list or a dict."""
    if not (callable(obj) or builtins.isinstance(obj, (list, dict))):
        raise TypeError(f"script: expected a module or a function, not {type(obj).__name__}")
    return obj


def trace(func: T, example_inputs: Any = None, *args: Any, **options: Any) -> T:
    """Return ``func`` in a form that replays its calls, without running their Python again.

    The examples are not run: each kind of call is recorded when it is first made. A call that
    cannot be replayed, such as one that needs gradients or branches on data, is made as usual.
    """
    return trace_module(func, ["forward"])


def trace_module(mod: T, inputs: Any, *args: Any, **options: Any) -> T:
    """Like ``trace``, for each method that ``inputs`` names."""
    if not callable(mod):
        raise TypeError(f"trace: expected a module or a function, not {type(mod).__name__}")
    if builtins.isinstance(mod, Module):
        names = [name for name in inputs or () if callable(getattr(type(mod), name, None))]
        return typing.cast(T, _traced_modules.traced(mod, names))
    return mod if builtins.isinstance(mod, type) else typing.cast(T, _replaying.Replayer(mod))


def freeze(mod: Module, preserved_attrs: Any = None, optimize_numerics: bool = True) -> Module:
    """Return a copy of a module in eval mode, with weights that need no gradients."""
    if not builtins.isinstance(mod, Module) or mod.training:
        raise RuntimeError("freeze: expected a module in eval mode; call eval() on it first")
    return copy.deepcopy(mod).requires_grad_(False)


def optimize_for_inference(mod: Module, other_methods: Any = None) -> Module:
    """Return a frozen copy of the module, in eval mode."""
    return copy.deepcopy(mod).eval().requires_grad_(False)


def optimized_execution(should_optimize: bool) -> contextlib.AbstractContextManager[None]:
    """Return a context that changes nothing."""
    return contextlib.nullcontext()


def save(m: Any, f: Any, _extra_files: Any = None) -> NoReturn:
    """Raise ``NotImplementedError``."""
    raise NotImplementedError(
        "jit.save: TorchScript archives are not supported; use torch.save(model.state_dict(), f)"
    )


def load(f: Any, *args: Any, **options: Any) -> NoReturn:
    """Raise ``NotImplementedError``."""
    raise NotImplementedError(
        "jit.load: TorchScript archives are not supported; build the model in Python and load a "
        "state dict into it"
    )


def export(fn: T) -> T:
    """Return ``fn``. This mark matters only to TorchScript's compiler."""
    return fn


unused = interface = script_method = script_if_tracing = export


def ignore(drop: Any = False, **options: Any) -> Any:
    """Like ``export``, but it may also be called with options to make a decorator."""
    return drop if callable(drop) else export


def is_scripting() -> bool:
    """Return whether this code is running as TorchScript, which it never is."""
    return False


def is_tracing() -> bool:
    """Return False: code that is being traced needs no special form."""
    return False


def annotate(the_type: Any, the_value: T) -> T:
    """Return the value."""
    return the_value


def Attribute(value: T, type: Any) -> T:
    """Return ``value``, which is what the attribute of a scripted module holds."""
    return value


def isinstance(obj: Any, target_type: Any) -> bool:
    """Like Python's, but also for types such as ``list[Tensor]`` and ``Optional[int]``."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if type(target_type) is tuple or origin in (typing.Union, types.UnionType):
        return any(isinstance(obj, each) for each in parts or target_type)
    if target_type is Any:
        return True
    if not builtins.isinstance(obj, origin or target_type):
        return False
    if not parts:
        return True
    if origin is dict:
        return all(isinstance(k, parts[0]) and isinstance(v, parts[1]) for k, v in obj.items())
    if origin is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    return all(isinstance(each, parts[0]) for each in obj)


class Future(Generic[T]):
    """The result of ``fork``."""

    def __init__(self, result: T) -> None:
        self._result = result

    def done(self) -> bool:
        return True

    def wait(self) -> T:
        return self._result

    value = wait


def fork(func: Callable[..., T], *args: Any, **kwargs: Any) -> Future[T]:
    """Call ``func`` now, as PyTorch does outside TorchScript, and return its result as a future."""
    return Future(func(*args, **kwargs))


def wait(future: Future[T]) -> T:
    """Return the result of ``fork``."""
    return future.wait()
