"""Modules that learn the sizes of their tensors from their first input."""

from __future__ import annotations

from typing import Any

from rushlight.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin:
    """Put this before ``Module`` among the bases, and define ``initialize_parameters``.

    The first call runs that, and then changes the module's class to ``cls_to_become``, if set.
    """

    cls_to_become: type[Any] | None = None
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_before_first_call, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Call ``materialize`` on each uninitialized tensor, given the arguments of ``forward``."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of this module's own parameters and buffers still lacks its sizes."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))


def _before_first_call(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"{module._get_name()} has left some of its tensors uninitialized")
    vars(module).pop("_initialize_hook").remove()
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become
