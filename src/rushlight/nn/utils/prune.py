"""Hold chosen elements of a parameter at zero.

The parameter becomes ``name_orig``, beside a buffer ``name_mask``. A hook sets ``name`` to their
product before each call. An ``amount`` is a count if it is an integer, and else a fraction.
"""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from rushlight._core.shapes import wrap_dim
from rushlight._ops.table import functions
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _derived
from rushlight.nn.utils.convert_parameters import parameters_to_vector

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

M = TypeVar("M", bound=Module)


def _hook_id(module: Module, name: str) -> int | None:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key
    return None


def _scores(tensor: Tensor, importance_scores: Tensor | None) -> Tensor:
    if importance_scores is not None and importance_scores.shape != tensor.shape:
        raise AssertionError(f"importance_scores must have the sizes {list(tensor.shape)}")
    return (tensor if importance_scores is None else importance_scores).detach()


class BasePruningMethod(ABC):
    """A way to choose a mask, and the hook that applies it.

    ``PRUNING_TYPE`` says what a subclass is shown of a tensor that was pruned before: the elements
    that remain ("unstructured"), the slices along ``self.dim`` ("structured"), or all ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Return ``default_mask`` with more zeros, chosen by the scores ``t``."""

    def apply_mask(self, module: Module) -> Tensor:
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Any = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune ``module.name`` by ``cls(*args, **kwargs)``, on top of any earlier pruning."""
        method, key, tensor = cls(*args, **kwargs), _hook_id(module, name), getattr(module, name)
        method._tensor_name, scores = name, _scores(tensor, importance_scores)
        if key is None:
            mask = method.compute_mask(scores, tensor.new_ones(tensor.shape))
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            earlier = module._forward_pre_hooks[key]
            parts = earlier if isinstance(earlier, PruningContainer) else [earlier]
            method = PruningContainer(*parts, method)
            mask = method.compute_mask(scores, getattr(module, f"{name}_mask").clone())
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Any = None
    ) -> Tensor:
        """Return a pruned copy of ``t``."""
        mask = t.new_ones(t.shape) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Write the zeros into the parameter, and drop the mask."""
        name, pruned = self._tensor_name, self.apply_mask(module)
        original = module._parameters.pop(f"{name}_orig")
        original.data = pruned
        del module._buffers[f"{name}_mask"]
        setattr(module, name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have been applied to one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method).__name__} is not a pruning method")
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"this container holds only methods for {self._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Apply the last method to what ``default_mask`` has left."""
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        if method.PRUNING_TYPE == "unstructured":
            left: Any = mask == 1
        elif method.PRUNING_TYPE == "structured":
            dim = wrap_dim(method.dim, t.ndim)
            left = (*[slice(None)] * dim, (_slices(mask, dim) != 0).any(1))
        elif method.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(f"PRUNING_TYPE cannot be {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], mask[left]).to(t.dtype)
        return mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"structured pruning needs 2 or more dims, not {tensor.ndim}")
    return tensor.movedim(dim, 0).flatten(1)


class _ByAmount(BasePruningMethod):
    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"amount must be an int or a float, not {type(amount).__name__}")
        if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
            raise ValueError(f"amount must be a count, or a fraction from 0 to 1, not {amount}")
        self.amount: Any = amount

    def _count(self, size: int) -> int:
        is_count = isinstance(self.amount, numbers.Integral)
        if is_count and self.amount > size:
            raise ValueError(f"{self.amount} cannot be pruned, because there are only {size}")
        return int(self.amount) if is_count else round(self.amount * size)


def _without(mask: Tensor, places: Tensor) -> Tensor:
    return mask.flatten().index_fill(0, places, 0).view(mask.shape)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if not (count := self._count(t.numel())):
            return default_mask
        return _without(default_mask, t.new_empty(t.numel()).uniform_().topk(count).indices)


class L1Unstructured(_ByAmount):
    """Prunes the elements nearest zero."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        nearest = t.abs().flatten().topk(self._count(t.numel()), largest=False)
        return _without(default_mask, nearest.indices)


class RandomStructured(_ByAmount):
    """Prunes slices along ``dim`` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        size = len(_slices(t, self.dim))
        if not (count := self._count(size)):
            return default_mask
        chosen = functions["rand"](size, device=t.device)
        return default_mask.index_fill(self.dim, chosen.topk(count, largest=False).indices, 0)


class LnStructured(_ByAmount):
    """Prunes the slices along ``dim`` that have the smallest ``n``-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        size = len(_slices(t, self.dim))
        others = [each for each in range(t.ndim) if each != self.dim % t.ndim]
        smallest = t.norm(self.n, others).topk(self._count(size), largest=False)
        return default_mask.index_fill(self.dim, smallest.indices, 0)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"the mask must have the sizes {list(default_mask.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: M, name: str) -> M:
    """Add a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune at random among the elements that remain."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: M, name: str, amount: float, importance_scores: Any = None) -> M:
    """Prune the remaining elements that are nearest zero, or whose scores are."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int | str) -> M:
    """Prune at random among the slices along ``dim`` that remain."""
    RandomStructured.apply(module, name, amount, _derived.position(module, name, dim))
    return module


def ln_structured(
    module: M, name: str, amount: float, n: Any, dim: int | str, importance_scores: Any = None
) -> M:
    """Prune the remaining slices along ``dim`` that have the smallest ``n``-norm."""
    dim = _derived.position(module, name, dim)
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune where ``mask`` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several tensors, each given as a module and a name, as if they were one."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"{pruning_method.__name__} is not an unstructured method")
    pairs, given = [(module, name) for module, name in parameters], importance_scores or {}
    scores = [_scores(getattr(*pair), given.get(pair)) for pair in pairs]
    masks = [
        getattr(module, f"{name}_mask", each.new_ones(each.shape))
        for (module, name), each in zip(pairs, scores)
    ]
    method = pruning_method(**kwargs)
    method._tensor_name = ""
    whole = PruningContainer(method).compute_mask(*map(parameters_to_vector, (scores, masks)))
    for pair, old, new in zip(pairs, masks, whole.split([each.numel() for each in masks])):
        custom_from_mask(*pair, new.view(old.shape))


def remove(module: M, name: str) -> M:
    """Make the pruning permanent: the tensor is an ordinary parameter again, zeros and all."""
    if (key := _hook_id(module, name)) is None:
        raise ValueError(f"{name!r} of this {module._get_name()} has not been pruned")
    module._forward_pre_hooks.pop(key).remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any tensor of the module or its descendants is pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
