"""Reading, giving and lining up dim names. These work on names themselves, and so are no ops."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight._core import names as basics
from rushlight._core.names import RENAME, Clash, Name, Names
from rushlight._names.use import names_of
from rushlight._ops import arithmetic
from rushlight._ops.einsum import einsum
from rushlight._ops.name_guard import explained
from rushlight._ops.table import method
from rushlight._tensor import naming, tape
from rushlight._tensor.tensor import Tensor


@contextlib.contextmanager
def explaining(op: str, *tensors: Tensor) -> Iterator[None]:
    try:
        yield
    except Clash as clash:
        raise explained(op, clash, tensors) from None


def _assign_names(self: Tensor, names: Sequence[Name] | None) -> None:
    with explaining("names", self):
        if not isinstance(names, (tuple, list, type(None))):  # Here the old API had no TypeError.
            raise Clash(f"a {type(names).__name__} was assigned", "Give a tuple, a list or None.")
        naming.set_names(self, basics.checked(names, self.ndim))


setattr(Tensor, "names", property(names_of, _assign_names, doc="Each dim's name, or None."))  # noqa: B010


@method
def has_names(self: Tensor) -> bool:
    """Return whether any dim has a name."""
    return self._names is not None


@method
def _position(self: Tensor, name: str) -> int:
    with explaining("size", self):
        return basics.position(name, names_of(self))


@method
def _as_own_gradient(self: Tensor, grad: Tensor) -> Tensor:
    naming.check_gradient("grad", grad, self._names, self.shape)
    return naming.with_names(grad, self._names)


def _spelled_out(items: Sequence[Any], old: Names) -> Names:
    """Let ``...`` stand for the dims that are not mentioned, with the names that they have."""
    before, after = basics.split_at_ellipsis(items)
    if after is not None:
        before += old[len(before) : max(len(old) - len(after), 0)] + after
    return basics.checked(before, len(old))


def _renamed(old: Names, names: tuple[Any, ...], changes: dict[str, Name]) -> Names | None:
    if names and changes:
        raise Clash("names were given both by position and by keyword", "Use one or the other.")
    if changes:
        for name in changes:
            basics.position(name, old)
        return basics.checked([changes.get(name or "", name) for name in old], len(old))
    return None if names == (None,) else _spelled_out(names, old)


def _view_named(tensor: Tensor, names: Names | None) -> Tensor:
    with naming.ignored():
        return naming.set_names(tensor._alias(), names)


@method
def rename(self: Tensor, /, *names: Any, **rename_map: Name) -> Tensor:
    """Return a view with other names: one for each dim, ``old=new`` pairs, or None for none."""
    with explaining("rename", self):
        return _view_named(self, _renamed(names_of(self), names, rename_map))


@method
def rename_(self: Tensor, /, *names: Any, **rename_map: Name) -> Tensor:
    """Apply ``rename`` to this tensor itself, and return it."""
    with explaining("rename_", self):
        return naming.set_names(self, _renamed(names_of(self), names, rename_map))


@method
def refine_names(self: Tensor, *names: Any) -> Tensor:
    """Return a view in which dims with no name may have gained one. The rest must keep theirs."""
    old = names_of(self)
    with explaining("refine_names", self):
        return _view_named(self, basics.refined(old, _spelled_out(names, old)))


def _alignment(old: Names, items: Sequence[Any]) -> list[tuple[Name, int | None]]:
    """Return each new dim's name, and the old dim that it is, if any."""
    before, after = basics.split_at_ellipsis(items)
    listed = basics.distinct(before + (after or ()))
    others = [(name, dim) for dim, name in enumerate(old) if name is None or name not in listed]
    if after is None and others:
        name, dim = others[0]
        problem = f"{name!r} is missing from {listed}" if name else f"dim {dim} has no name"
        raise Clash(
            problem, "Name it with refine_names and list it in align_to, or let ... take it."
        )
    if after is not None and None in listed:
        raise Clash("None cannot stand beside ...", "Give the new dim a name, or rename it later.")
    placed = [(name, old.index(name) if name and name in old else None) for name in listed]
    return [*placed[: len(before)], *others, *placed[len(before) :]]


def _aligned(tensor: Tensor, items: Sequence[Any]) -> Tensor:
    dims = _alignment(names_of(tensor), items)
    with naming.ignored():
        result = tensor.permute([dim for _, dim in dims if dim is not None])
        if len(dims) > tensor.ndim:
            result = result[tuple(None if dim is None else slice(None) for _, dim in dims)]
    return naming.set_names(result, tuple(name for name, _ in dims))


@method
def align_to(self: Tensor, *names: Any) -> Tensor:
    """Return a view with the dims in this order. A name that it lacks becomes a dim of size 1."""
    with explaining("align_to", self):
        return _aligned(self, names)


@method
def align_as(self: Tensor, other: Tensor) -> Tensor:
    """Return ``align_to(*other.names)``, which broadcasts with ``other``."""
    if not isinstance(other, Tensor):
        raise TypeError(f"align_as: other must be a Tensor, not {type(other).__name__}")
    with explaining("align_as", self, other):
        return _aligned(self, names_of(other))


def _sizes_by_name(tensors: Sequence[Tensor]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for tensor in tensors:
        for dim, (name, size) in enumerate(zip(names_of(tensor), tensor.shape)):
            if name is None:
                raise Clash(f"dim {dim} of an operand has no name", "Give it one with rename.")
            if sizes.setdefault(name, size) != size:
                raise Clash(f"{name!r} has the sizes {sizes[name]} and {size}", RENAME)
    return sizes


def _summed_names(over: Any, tensors: Sequence[Tensor], union: Names) -> Names:
    summed = basics.distinct(() if over is None else (over,) if isinstance(over, str) else (*over,))
    for name in summed:
        basics.position(name, union)
        if sum(name in names_of(each) for each in tensors) < 2:
            raise Clash(
                f"{name!r} is in only one operand", "Use rename if it is misspelled, or sum."
            )
    return summed


def _contracted(tensors: Sequence[Tensor], union: Names, kept: Names) -> Tensor:
    dtype = arithmetic.result_type(*tensors)
    with naming.ignored():
        terms = [(each.to(dtype), list(map(union.index, names_of(each)))) for each in tensors]
        result = einsum(*terms[0], *terms[1], list(map(union.index, kept)))
    return naming.set_names(tape.standalone(result), kept)


def by_name(op: Callable[..., Any], *operands: Any, over: Any = None) -> Tensor:
    """Apply a pointwise ``op`` with dims paired by name, and sum away the dims in ``over``.

    The result's dims are in order of first appearance. With ``mul``, a sum is a matrix product.
    """
    tensors = [each for each in operands if isinstance(each, Tensor) and each.ndim]
    with explaining("by_name", *tensors):
        union: Names = tuple(_sizes_by_name(tensors))
        summed = _summed_names(over, tensors, union)
    if summed and getattr(op, "op", None) is arithmetic.mul.op and len(operands) == 2:  # type: ignore[attr-defined]
        first, second = tensors
        # A sum of narrow integers is wider than they are, which a product is not.
        if (dtype := arithmetic.result_type(first, second)).is_floating_point or dtype.is_complex:
            return _contracted(tensors, union, tuple(x for x in union if x not in summed))
    aligned = [
        _aligned(each, union) if isinstance(each, Tensor) and each.ndim else each
        for each in operands
    ]
    result = op(*aligned)
    return result.sum(summed) if summed else result
