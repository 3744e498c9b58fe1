"""The ``Tensor`` class: a storage, a layout, and a place on the tape.

Only what describes a tensor is defined here. The op table adds every other method.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from rushlight._core import devices, dtypes, shapes
from rushlight._core.graph import Value
from rushlight._core.layout import Layout
from rushlight._tensor.storage import Storage

Number = bool | int | float | complex


class VersionCounter:
    """Counts writes for a tensor that does not share its storage's count, such as ``.data``."""

    __slots__ = ("version",)

    def __init__(self) -> None:
        self.version = 0


class Tensor:
    """An n-dimensional array that can record its history for autograd."""

    __module__ = "rushlight"
    __slots__ = ("_storage", "_layout", "_tracked", "_base", "__dict__", "__weakref__")
    __array_priority__ = 1000  # NumPy defers to our reflected operators.

    _storage: Storage
    _layout: Layout
    _tracked: bool  # Has a grad_fn, or is a leaf that asked for gradients.
    _base: Tensor | None  # The tensor that this is a view of.

    # Most tensors never set these, and so never pay for them.
    _counter: VersionCounter | None = None
    _grad_fn: Any = None
    _output = 0  # Which of grad_fn's outputs this is.
    _base_fn: Any = None  # The base's grad_fn when this view's own was made.
    _restriction = ""  # Why autograd cannot follow a write to this view.
    _made_at: int | None = None  # The version when this view of a tracked tensor was made.
    _grad: Tensor | None = None
    _accumulator: Any = None  # A weak reference to a leaf's node.
    _hooks: Any = None
    _names: tuple[str | None, ...] | None = None  # None unless some dim has a name.
    _lease: Any = None
    _refusal = ""
    _post_accumulate_grad_hooks: Any = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for hook in ("__torch_function__", "__torch_dispatch__"):
            # Ignoring it would change results without a word. Libraries define such classes as
            # they load, so only making one is refused.
            if any(hook in vars(base) for base in cls.__mro__ if base is not Tensor):
                cls._refusal = f"{cls.__name__} defines {hook}, which is not supported"

    @classmethod
    def __torch_function__(cls, function: Any, *details: Any, **more: Any) -> Any:
        """Only real PyTorch calls this. Left alone it says that a Tensor "must be Tensor"."""
        raise NotImplementedError(
            f"real PyTorch's {getattr(function, '__name__', function)} was given a rushlight "
            "tensor, and the two libraries cannot be mixed in one call. Use rushlight's function "
            "or layer, or convert the tensor with torch.from_dlpack."
        )

    @property
    def shape(self) -> shapes.Size:
        return self._layout.size

    @property
    def dtype(self) -> dtypes.dtype:
        return self._layout.dtype

    @property
    def device(self) -> devices.device:
        return self._layout.device

    @property
    def ndim(self) -> int:
        return self._layout.rank

    @property
    def itemsize(self) -> int:
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def is_cpu(self) -> bool:
        return self._layout.device is devices.CPU

    @property
    def is_meta(self) -> bool:
        return self._layout.device is devices.META

    @property
    def is_cuda(self) -> bool:
        return self._layout.device.type == "cuda"

    @property
    def is_sparse(self) -> bool:
        return False

    @property
    def _version(self) -> int:
        return (self._counter or self._storage).version

    def size(self, dim: int | str | None = None) -> Any:
        """Return the size of one dim, or of all."""
        return self._layout.size if dim is None else self._layout.shape[self._existing(dim)]

    def stride(self, dim: int | str | None = None) -> Any:
        """Return the step, in elements, along one dim or along all."""
        strides = self._layout.strides
        return strides if dim is None else strides[self._existing(dim)]

    def _existing(self, dim: int | str) -> int:
        if isinstance(dim, str):
            return self._position(dim)
        if not self._layout.rank:
            raise IndexError(f"dim {dim} was asked for, but the tensor has no dims")
        return shapes.wrap_dim(dim, self._layout.rank)

    def storage_offset(self) -> int:
        return self._layout.offset

    def dim(self) -> int:
        return self._layout.rank

    def element_size(self) -> int:
        return self._layout.dtype.itemsize

    ndimension = dim

    def __len__(self) -> int:
        if not self._layout.rank:
            raise TypeError("len() of a 0-d tensor")
        return self._layout.shape[0]

    def __hash__(self) -> int:
        return id(self)

    @property
    def grad(self) -> Tensor | None:
        if self._grad is None and self._grad_fn is not None and not self.retains_grad:
            warnings.warn(
                "this tensor is not a leaf, so backward() will not fill its .grad; "
                "call retain_grad() on it first",
                stacklevel=2,
            )
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            if not isinstance(value, Tensor):
                raise TypeError(f"grad must be a Tensor or None, not {type(value).__name__}")
            if value is self:
                raise RuntimeError("a tensor cannot be its own grad")
            if (value.shape, value.dtype, value.device) != (self.shape, self.dtype, self.device):
                raise RuntimeError(
                    f"a grad of {value.dtype} {list(value.shape)} on {value.device} does not fit "
                    f"a tensor of {self.dtype} {list(self.shape)} on {self.device}"
                )
            if value._names or self._names:
                value = self._as_own_gradient(value)
        self._grad = value

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    retains_grad = False

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...
        def __getitem__(self, key: Any) -> Tensor: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __getitem__
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __getitem__
        __pow__ = __rpow__ = __matmul__ = __and__ = __or__ = __xor__ = __getitem__
        __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__
        __eq__: Any
        __ne__: Any
        __neg__: Any
        __invert__: Any
        __iter__: Any
        __int__: Any
        __float__: Any


_allocate = object.__new__


def on_storage(storage: Storage, layout: Layout, cls: type[Tensor] = Tensor) -> Tensor:
    """Return a tensor with no history and no base."""
    if cls._refusal:
        raise NotImplementedError(cls._refusal)
    tensor = _allocate(cls)
    tensor._storage = storage
    tensor._layout = layout
    tensor._tracked = False
    tensor._base = None
    return tensor


def on_value(value: Value, layout: Layout | None = None) -> Tensor:
    """Return a tensor on a storage of its own. Every op ends here, so it calls nothing."""
    tensor = _allocate(Tensor)
    storage = tensor._storage = _allocate(Storage)
    storage.value = value
    storage.version = storage.sharing = 0
    tensor._layout = layout or value.layout
    tensor._tracked = False
    tensor._base = None
    return tensor


def detached(tensor: Tensor, cls: type[Tensor] = Tensor) -> Tensor:
    """Return an alias that shares memory and version counter, and no history."""
    alias = on_storage(tensor._storage, tensor._layout, cls)
    if tensor._counter is not None:
        alias._counter = tensor._counter
    return alias


def requires_grad(tensor: Tensor) -> bool:
    """A view follows its base, which may have gained a history since the view was made."""
    return tensor._tracked or (tensor._base is not None and tensor._base._tracked)
