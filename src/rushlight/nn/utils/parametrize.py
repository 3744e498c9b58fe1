"""Compute a module's tensor from others, afresh each time that it is read.

The module gets a class of its own, with a property for each such tensor. The functions and the
tensors that they start from are kept in ``module.parametrizations[name]``.
"""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from rushlight._core.names import unified
from rushlight._ops.named import explaining
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)


class _Cache(threading.local):
    values: dict[Module, Tensor] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this block, compute each parametrized tensor only once."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _keep(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _refill(tensor: Tensor, source: Tensor) -> None:
    """Keep the tensor's identity, which an optimizer may know, and its names if they still fit."""
    if tensor._names and tensor.shape == source.shape:
        with explaining("parametrize", tensor, source):
            source = naming.with_names(source, unified(tensor._names, source.names))
    tensor.data = source


def _check_like(what: str, found: Any, wanted: Tensor, *attributes: str) -> None:
    if not isinstance(found, Tensor):
        raise ValueError(f"{what} must be a Tensor, not {type(found).__name__}")
    for name in attributes:
        if getattr(found, name) != getattr(wanted, name):
            raise ValueError(
                f"{what} must have the {name} {getattr(wanted, name)}, not {getattr(found, name)}"
            )


def _inverted(module: Module, value: Any) -> Any:
    """Apply the module's ``right_inverse``. Without one, the value is taken as it is."""
    with no_grad(), contextlib.suppress(NotImplementedError):
        return module.right_inverse(value) if hasattr(module, "right_inverse") else value
    return value


class ParametrizationList(ModuleList):
    """Functions to apply in turn to ``original``, or to ``original0``, ``original1`` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("a ParametrizationList needs at least one module")
        super().__init__(modules)
        self.unsafe, before = unsafe, original.detach()
        sources: Any = original
        for module in reversed(modules):
            sources = _inverted(module, sources)
        self.is_tensor = not isinstance(sources, Sequence)
        self.ntensors = 1 if self.is_tensor else len(sources)
        if self.is_tensor:
            _check_like("the result of right_inverse", sources, original, "dtype", "device")
            _refill(original, sources)
            _keep(self, "original", original)
        else:
            for name, source in zip(self._names(), sources):
                _check_like("each result of right_inverse", source, original)
                if isinstance(original, Parameter):
                    source = Parameter(source, original.requires_grad)
                _keep(self, name, source)
        if not unsafe:
            _check_like("a parametrization's result", self(), before, "dtype", "shape")

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{at}" for at in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def right_inverse(self, value: Any) -> None:
        """Set the original tensors to ones that give ``value``."""
        with no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(f"{module._get_name()} has no right_inverse to assign by")
                value = module.right_inverse(value)
        sources = [value] if self.is_tensor else value
        if not isinstance(sources, Sequence) or len(sources) != self.ntensors:
            raise ValueError(f"right_inverse must return a sequence of {self.ntensors} tensors")
        for original, source in zip(self._originals(), sources):
            _check_like("the result of right_inverse", source, original, "dtype")
            _refill(original, source)

    def forward(self) -> Tensor:
        values = self._originals()
        for module in self:
            values = [module(*values)]
        return values[0]


def _derived_property(name: str) -> property:
    def read(module: Module) -> Tensor:
        functions, values = module.parametrizations[name], _cache.values
        if values is None:
            return functions()
        if functions not in values:
            values[functions] = functions()
        return values[functions]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _set_class(module: Module, base: type[Module], names: list[str]) -> None:
    """Give the module a new class, so that its copies, which share the old one, are unchanged."""

    def refuse_pickling(self: Module) -> Any:
        raise RuntimeError("a parametrized module cannot be pickled; save its state_dict()")

    def deep_copy(self: Module, memo: dict[int, Any]) -> Module:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(Module.__getstate__(self), memo))
        return twin

    members: dict[str, Any] = {name: _derived_property(name) for name in names}
    members.update(
        __getstate__=refuse_pickling, __deepcopy__=getattr(base, "__deepcopy__", deep_copy)
    )
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), members) if names else base


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Make ``module.tensor_name`` the result of ``parametrization`` on what it was before.

    If that has a ``right_inverse``, the value is kept, and the tensor can be assigned to.
    With ``unsafe`` the result may have another shape or dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _check_like(
                "a parametrization's result", parametrization(before), before, "dtype", "shape"
            )
            inverse = _inverted(parametrization, before)
            _check_like("the result of right_inverse", inverse, before, "dtype", "shape")
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    functions = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = functions
    _set_class(module, base, list(module.parametrizations))
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the named tensor, or else any tensor of the module, is parametrized."""
    found = getattr(module, "parametrizations", None)
    if not isinstance(found, ModuleDict):
        return False
    return len(found) > 0 if tensor_name is None else tensor_name in found


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Make the tensor an ordinary one again: with its present value, or else the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of this {module._get_name()} is not parametrized")
    functions, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if functions.is_tensor:
        tensor = functions.original
        if leave_parametrized:
            _refill(tensor, getattr(module, tensor_name))
    elif leave_parametrized:
        tensor = getattr(module, tensor_name).detach()
        if isinstance(functions.original0, Parameter):
            tensor = Parameter(tensor, functions.original0.requires_grad)
    else:
        raise ValueError(f"{tensor_name!r} is made from several tensors, so it has no original")
    del module.parametrizations[tensor_name]
    _set_class(module, base, list(module.parametrizations))
    if not is_parametrized(module):
        del module.parametrizations
    _keep(module, tensor_name, tensor)
    return module


def type_before_parametrizations(module: Module) -> type[Module]:
    """Return the class that the module was made as."""
    return module.__class__.__bases__[0] if is_parametrized(module) else module.__class__


def transfer_parametrizations_and_params(
    from_module: Module, to_module: M, tensor_name: str | None = None
) -> M:
    """Have ``to_module`` share the parametrizations of one tensor or all, and their originals."""
    if not is_parametrized(from_module):
        return to_module
    for name in from_module.parametrizations if tensor_name is None else [tensor_name]:
        functions = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        for each in functions:
            register_parametrization(to_module, name, each)
        for original in functions._names():
            setattr(to_module.parametrizations[name], original, getattr(functions, original))
    return to_module
