"""Tensors that a module registers when they are assigned to one of its attributes."""

from __future__ import annotations

from typing import Any

from rushlight._ops.factories import empty
from rushlight._ops.pickling import check_leaf, finish_deepcopy
from rushlight._tensor.naming import set_names
from rushlight._tensor.tensor import Tensor, detached

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


def _source(kind: str, data: Tensor | None) -> Tensor:
    if data is not None and not isinstance(data, Tensor):
        raise TypeError(f"{kind}: data must be a Tensor, not {type(data).__name__}")
    return empty(0) if data is None else data


class Parameter(Tensor):
    """A leaf that a module learns. It shares memory with ``data``."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        source = _source("Parameter", data)
        return set_names(detached(source, cls), source._names).requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Tensor:
        """As in PyTorch, the copy has memory of its own and no gradient."""
        check_leaf(self)
        return finish_deepcopy(self, detached(detached(self).clone(), type(self)), memo)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class _Marked(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in instance.__dict__


class Buffer(Tensor, metaclass=_Marked):
    """Marks a plain tensor as state that is not learned. ``persistent`` puts it in state dicts."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = _source("Buffer", data)
        buffer = source.detach().requires_grad_(source.requires_grad)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer


class UninitializedTensorMixin:
    """A tensor with a dtype and a device, whose sizes are not known yet."""

    __slots__ = ()
    cls_to_become: type[Tensor]
    _layout: Any
    _tracked: bool

    def _missing(self) -> Any:
        raise ValueError(
            f"an {type(self).__name__} has no elements yet; call its module once, or materialize()"
        )

    # Every op that reads a tensor needs its storage, so every one of them raises.
    _storage = property(_missing, lambda self, storage: None)
    numel = nelement = _missing

    @property
    def shape(self) -> Any:
        raise RuntimeError(f"an {type(self).__name__} has no shape yet; call its module once")

    @property
    def data(self) -> Tensor:
        return empty(0, dtype=self._layout.dtype, device=self._layout.device)

    @data.setter
    def data(self, source: Tensor) -> None:
        self._layout = source.new_empty(0)._layout

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Become an ordinary tensor of these sizes, with unset elements."""
        elements = self.data.new_empty(shape, device=device, dtype=dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]
        self._storage, self._layout = elements._storage, elements._layout

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self._tracked, self._layout.device, self._layout.dtype)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        kind, arguments = self.__reduce_ex__(None)
        return kind(*arguments)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter of a lazy module, before its first call."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return super().__new__(cls, empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer of a lazy module, before its first call."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> Any:
        buffer = detached(empty(0, device=device, dtype=dtype), cls).requires_grad_(requires_grad)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer


def is_lazy(param: Any) -> bool:
    """Whether a parameter or buffer is still waiting for its sizes."""
    return isinstance(param, UninitializedTensorMixin)
