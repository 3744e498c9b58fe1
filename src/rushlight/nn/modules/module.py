"""The base class of layers and models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from rushlight._core import dtypes, interception
from rushlight._ops.table import functions
from rushlight._runtime.recording import module_boundary
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules import _hooks, _state
from rushlight.nn.modules._hooks import (
    ALL_MODULES,
    _WrappedHook,  # noqa: F401  Pickles look for it here.
    register_module_backward_hook,
    register_module_buffer_registration_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)
from rushlight.nn.modules._registry import Registry
from rushlight.nn.modules._state import _IncompatibleKeys
from rushlight.nn.parameter import Buffer, Parameter, is_lazy

_INTERCEPTORS = interception.modules.active

__all__ = [
    "Module",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]
for _name in __all__[1:]:
    globals()[_name].__module__ = __name__  # Where pickles find them.

_REGISTRIES = ("_parameters", "_buffers", "_modules")


class Module(_hooks.Hookable):
    """Holds parameters, buffers and other modules. Subclasses define ``forward``."""

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _version = 1  # Saved with a state dict, so that a subclass can tell which layout it loads.
    call_super_init = False  # Whether to pass the constructor's arguments on to other bases.
    dump_patches = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__} passed arguments to Module.__init__")
        self._start_empty()
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def _start_empty(self) -> None:
        self._start_without_hooks()
        registries = {name: Registry(self) for name in _REGISTRIES}
        self.__dict__.update(registries, training=True, _non_persistent_buffers_set=set())

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f'{type(self).__name__} has no "forward" method')

    forward: Callable[..., Any] = _missing_forward

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        if _INTERCEPTORS:
            result = interception.modules.call(self, _hooks.call_with_hooks, self, args, kwargs)
        elif (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or ALL_MODULES._forward_hooks
            or ALL_MODULES._forward_pre_hooks
            or ALL_MODULES._backward_hooks
            or ALL_MODULES._backward_pre_hooks
        ):
            result = _hooks.call_with_hooks(self, args, kwargs)
        else:
            result = self.forward(*args, **kwargs)
        module_boundary()
        return result

    __call__ = _call_impl

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, since every module is compiled."""

    def __getattr__(self, name: str) -> Any:
        for registry in _REGISTRIES:
            if name in (entries := self.__dict__.get(registry, ())):
                return entries[name]
        message = f"{type(self).__name__!r} object has no attribute {name!r}"
        if "_parameters" not in self.__dict__:
            message += "; Module.__init__() has not been called"
        raise AttributeError(message)

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Parameter):
            self._forget(name, keep="_parameters")
            self.register_parameter(name, value)
        elif name in own.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module):
            self._forget(name, keep="_modules")
            self._modules[name] = _hooks.as_registered(self, "_modules", name, value)
        elif name in own.get("_modules", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self._forget(name, keep="_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in _REGISTRIES:
            for stale in own.get(name, ()):
                own.pop(stale, None)
            own[name] = Registry(self, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if any(name in self.__dict__.get(registry, ()) for registry in _REGISTRIES):
            self._forget(name)
        else:
            object.__delattr__(self, name)

    def _forget(self, name: str, keep: str | None = None) -> None:
        """Free a name. An entry in the registry ``keep`` stays, and so keeps its position."""
        if keep is None or name not in getattr(self, keep):
            self._non_persistent_buffers_set.discard(name)
            for registry in _REGISTRIES:
                self.__dict__[registry].pop(name, None)
            self.__dict__.pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        registries = {name: dict(self.__dict__[name]) for name in _REGISTRIES}
        registered = set().union(*registries.values())
        return {k: v for k, v in self.__dict__.items() if k not in registered} | registries

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start_empty()  # An older pickle may lack some of this.
        self.__dict__.update(state)
        self.__dict__.update({name: Registry(self, self.__dict__[name]) for name in _REGISTRIES})

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[0].isdigit()]

    def _register(self, registry: str, name: str, value: Any, kind: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name cannot be empty or contain '.', but got {name!r}")
        if name not in getattr(self, registry) and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"cannot assign {type(value).__name__} to {name!r}: "
                f"it must be a {kind.__name__} or None"
            )
        if value is not None or kind is not Parameter:
            value = _hooks.as_registered(self, registry, name, value)
        getattr(self, registry)[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is converted with the module, and saved with it if ``persistent``."""
        self._register("_buffers", name, tensor, Tensor)
        left_out = self._non_persistent_buffers_set
        (left_out.discard if persistent else left_out.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self._register("_modules", name, module, Module)

    register_module = add_module

    def get_submodule(self, target: str) -> Module:
        """Return the descendant with a dotted name, or this module for ``""``."""
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
            if not isinstance(found, Module):
                raise AttributeError(f"{name!r} in {target!r} is not a Module")
        return found

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put ``module`` at a dotted name. With ``strict``, one must be there already."""
        if not target or not isinstance(module, Module):
            raise ValueError("set_submodule needs a name and a Module")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter with a dotted name."""
        path, _, name = target.rpartition(".")
        if not isinstance(found := getattr(self.get_submodule(path), name), Parameter):
            raise AttributeError(f"{target!r} is not a Parameter")
        return found

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer with a dotted name."""
        path, _, name = target.rpartition(".")
        if name not in (buffers := self.get_submodule(path)._buffers):
            raise AttributeError(f"{target!r} is not a buffer")
        return buffers[name]

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and every descendant, with dotted names, parents first."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                path = f"{prefix}.{name}" if prefix else name
                yield from child.named_modules(memo, path, remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Yield this module and every descendant."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each direct child once, with its name."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """Yield each direct child once."""
        return (child for _, child in self.named_children())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = {}  # Holds the entries too, so that no id is reused.
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, module in owners:
            for name, entry in get_members_fn(module):
                if entry is not None and id(entry) not in seen:
                    if remove_duplicate:
                        seen[id(entry)] = entry
                    yield f"{path}.{name}" if path else name, entry

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield parameters with their dotted names; a shared one comes once."""
        return self._named_members(
            lambda x: x._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield buffers with their dotted names; a shared one comes once."""
        return self._named_members(lambda x: x._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call ``fn`` on every descendant and on this module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set ``training`` here and in every descendant."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be a bool, not {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as ``train(False)``."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Say whether the parameters should get gradients."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter._grad = None
            elif parameter._grad is not None:
                parameter._grad.detach_().zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert every tensor. Parameters keep their identity, so optimizers and ties survive."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for parameter in self._parameters.values():
                for each in () if parameter is None else (parameter, parameter._grad):
                    if each is not None:
                        each.data = fn(each.data if is_lazy(each) else each)
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer.data)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(
        self, *targets: Any, dtype: Any = None, memory_format: Any = None, **options: Any
    ) -> Self:
        """Move every tensor to a device, and convert the floating and complex ones to a dtype."""
        for target in targets:
            if isinstance(target, Tensor):
                options["device"], dtype = target.device, target.dtype
            elif isinstance(target, (dtypes.dtype, type)):
                dtype = target
            elif target is not None and not isinstance(target, bool):
                options["device"] = target
        if dtypes.parse(dtype, dtypes.float32)._kind < dtypes.FLOAT:
            raise TypeError(f"Module.to takes only floating point or complex dtypes, not {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            return tensor.to(
                dtype=dtype if tensor.dtype._kind >= dtypes.FLOAT else None,
                memory_format=memory_format if tensor.ndim in (4, 5) else None,
                **options,
            )

        return self._apply(convert)

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Give every tensor new, unset memory on ``device``."""
        return self._apply(lambda tensor: functions["empty_like"](tensor, device=device), recurse)

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda" if device is None else device)

    def xpu(self, device: Any = None) -> Self:
        return self.to("xpu" if device is None else device)

    def share_memory(self) -> Self:
        """Call ``share_memory_`` on every tensor."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def _floats_to(self, dtype: dtypes.dtype) -> Self:
        return self._apply(lambda each: each.to(dtype) if each.dtype.is_floating_point else each)

    def float(self) -> Self:
        return self._floats_to(dtypes.float32)

    def double(self) -> Self:
        return self._floats_to(dtypes.float64)

    def half(self) -> Self:
        return self._floats_to(dtypes.float16)

    def bfloat16(self) -> Self:
        return self._floats_to(dtypes.bfloat16)

    def type(self, dst_type: Any) -> Self:
        """Convert every tensor, integers included."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def get_extra_state(self) -> Any:
        """Override this, and ``set_extra_state``, to keep any other object in state dicts."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return parameters and persistent buffers by dotted name. They share our memory."""
        return _state.save_tree(self, destination, prefix, keep_vars)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _state.own_tensors(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + _state.EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy in the tensors of ``state_dict``, or with ``assign`` adopt them.

        Returns the missing and the unexpected keys; with ``strict``, any of those is an error.
        """
        return _state.load_tree(self, state_dict, strict, assign)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries. Subclasses override this to accept older layouts."""
        problems = (missing_keys, unexpected_keys, error_msgs)
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, *problems)
        names = list(_state.own_tensors(self))
        if type(self).set_extra_state is not Module.set_extra_state:
            names.append(_state.EXTRA_STATE)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in names:
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] if strict else []
            elif name == _state.EXTRA_STATE:
                self.set_extra_state(state_dict[key])
            elif error := _state.load_tensor(self, name, key, state_dict[key], assign):
                error_msgs.append(error)
        for key in state_dict if strict else ():
            head, dot, _ = key[len(prefix) :].partition(".")
            if key.startswith(prefix) and head not in (self._modules if dot else names):
                unexpected_keys.append(key)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """Return the settings that ``repr`` shows."""
        return ""

    def _format_settings(self, *names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_lines()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = "\n".join(filter(None, [settings, *children])).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"
