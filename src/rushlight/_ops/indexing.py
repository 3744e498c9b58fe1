"""``tensor[key]`` and ``tensor[key] = value``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._core import dtypes, dynamic, shapes
from rushlight._core.prims import Axes
from rushlight._core.shapes import Shape
from rushlight._names import index_rules, rules
from rushlight._names.index_rules import dims_consumed
from rushlight._ops import checks, counting, factories, gathering, named, slicing
from rushlight._ops.slicing import WHOLE
from rushlight._ops.table import BY_PARTS, FUNCTION, METHOD, WIDEST, method, op
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor

_MASKS = (dtypes.bool_, dtypes.uint8)
# For each dim of a tensor: an index tensor, or None to keep the dim whole.
Indices = Sequence[Tensor | None]


def _parse(key: Any) -> tuple[list[Any], bool]:
    """Return the key's items in the form of ``slicing.BasicIndex``, and whether any is a tensor."""
    if not isinstance(key, tuple) and not _stands_for_tuple(key):
        key = (key,)
    items, advanced = [], False
    for item in key:
        if type(item) is slice:
            item = tuple(
                [
                    x if x is None or type(x) is int else dynamic.index(x)
                    for x in (item.start, item.stop, item.step)
                ]
            )
        elif type(item) is not int and item is not None and item is not ...:
            item = _index_item(item)
            advanced = advanced or isinstance(item, Tensor)
        items.append(item)
    return items, advanced


def _stands_for_tuple(key: Any) -> bool:
    """PyTorch reads a short list of anything but numbers as one index for each dim."""
    kinds = (Tensor, np.ndarray, list, tuple, slice, type(None), type(...))
    return type(key) is list and len(key) < 32 and any(isinstance(x, kinds) for x in key)


def _index_item(item: Any) -> Tensor | int:
    if isinstance(item, (bool, np.bool_, np.ndarray, list, tuple, range)):
        wide = isinstance(item, np.ndarray) and item.dtype.kind == "u" and item.itemsize > 1
        item = factories.tensor(item, dtype=dtypes.int64 if wide else None)
        if item.dtype not in _MASKS and (item.dtype._kind == dtypes.INTEGER or not item.numel()):
            item = item.long()
    if not isinstance(item, Tensor):
        if not hasattr(item, "__index__"):
            raise IndexError(f"a {type(item).__name__} is not a valid index")
        return dynamic.index(item)
    if item.dtype in _MASKS:
        return item
    if item.dtype._kind == dtypes.INTEGER and not item.ndim:
        return item.item()  # As an int it gives a view, as in PyTorch.
    return item


def _split_off_tensors(input: Tensor, items: list[Any]) -> tuple[Tensor, list[Tensor | None]]:
    """Apply the basic part of a key. Return that view, and what is left to index it with."""
    unmentioned = input.ndim - sum(map(dims_consumed, items))
    basic: list[Any] = []
    indices: list[Tensor | None] = []
    for item in items:
        if item is ...:
            basic += [WHOLE] * unmentioned
            indices += [None] * unmentioned
            unmentioned = 0
        elif not isinstance(item, Tensor):
            basic.append(item)
            indices += [] if isinstance(item, int) else [None]
        elif item.ndim:
            basic += [WHOLE] * dims_consumed(item)
            indices.append(item)
        else:  # A lone bool adds a dim, and then masks it.
            basic.append(None)
            indices.append(item.view(1))
    trivial = len(basic) <= input.ndim and all(item == WHOLE for item in basic)
    return input if trivial else slicing.basic_index(input, tuple(basic)), indices


def _without_masks(input: Tensor, indices: Indices) -> list[Tensor | None]:
    """Replace each mask by the positions where it holds, and pad to one entry for each dim."""
    found: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in _MASKS:
            _check_mask(input, index, len(found))
            found += index.nonzero(as_tuple=True)
        elif index is None or index.dtype in (dtypes.int64, dtypes.int32):
            found.append(index)
        else:
            raise IndexError(
                f"index tensors must be int64, int32, uint8 or bool, not {index.dtype}"
            )
    if len(found) > input.ndim:
        raise IndexError(f"too many indices for a tensor of {input.ndim} dims")
    return found + [None] * (input.ndim - len(found))


def _check_mask(input: Tensor, mask: Tensor, start: int) -> None:
    if mask.shape != input.shape[start : start + mask.ndim]:
        raise IndexError(
            f"a mask of sizes {list(mask.shape)} does not fit {list(input.shape)} from dim {start}"
        )


@dataclass
class _Selection:
    """Indices in the form that gathering and scattering take."""

    indices: list[Tensor]
    axes: Axes
    shape: Shape


def _select(input: Tensor, given: Indices) -> _Selection:
    entries = _without_masks(input, given)
    sizes = input._layout.shape
    indexed = {dim: index for dim, index in enumerate(entries) if index is not None}
    try:
        block = shapes.broadcast(*(index._layout.shape for index in indexed.values()))
    except RuntimeError as error:
        raise IndexError(f"the index tensors cannot be combined: {error}") from None
    # The block takes the place of the indexed dims if they are neighbours, and else goes first.
    start = min(indexed) if max(indexed) - min(indexed) < len(indexed) else 0
    kept = [dim for dim in range(len(sizes)) if dim not in indexed]
    axis_of = {dim: at + len(block) * (at >= start) for at, dim in enumerate(kept)}
    shape = (*(sizes[dim] for dim in kept[:start]), *block, *(sizes[dim] for dim in kept[start:]))
    trailing = (1,) * (len(kept) - start)
    checked = [
        checks.in_range("index", index, sizes[dim], wraps=True) if 0 not in block else index
        for dim, index in indexed.items()
    ]
    aligned = [index.view(index._layout.shape + trailing) for index in checked]
    if not input.is_cpu:  # Indices may come from the host, as those of a list do.
        aligned = [index.to(input.device) if index.is_cpu else index for index in aligned]
    return _Selection(aligned, tuple(axis_of.get(dim) for dim in range(len(sizes))), shape)


@method
def __getitem__(self: Tensor, key: Any) -> Tensor:
    if type(key) is int:
        return slicing.basic_index(self, (key,))
    items, advanced = _parse_by_name(self, key) if isinstance(key, dict) else _parse(key)
    return _index(self, items) if advanced else slicing.basic_index(self, tuple(items))


def _parse_by_name(input: Tensor, key: dict[str, Any]) -> tuple[list[Any], bool]:
    items, advanced = _parse(tuple(key.values()))
    with named.explaining("index", input):
        return index_rules.by_position(dict(zip(key, items)), input.names, WHOLE), advanced


@op(names=lambda use: index_rules.indexed(use.names, use["items"]))
def _index(input: Tensor, items: list[Any]) -> Tensor:
    source, indices = _split_off_tensors(input, items)
    chosen = _select(source, indices)
    return gathering.take_at(source, chosen.indices, chosen.axes, chosen.shape)


@method
def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.ndim:
        value = host.adopt(host.to_array(value, self.dtype), self.device)
    elif not isinstance(value, (Tensor, int, float, complex, np.generic, np.ndarray)):
        raise TypeError(f"a {type(value).__name__} cannot be assigned to a tensor")
    elif self.dtype is dtypes.float16 and not isinstance(value, Tensor):
        # Here alone, as in ``scores[mask] = -1e9``, a number may overflow to infinity.
        value = self.new_full((), value, dtype=dtypes.float32).half()
    items, advanced = _parse_by_name(self, key) if isinstance(key, dict) else _parse(key)
    _assign(self, items, value, advanced)


@op(trap=BY_PARTS, names=index_rules.assign)
def _assign(input: Tensor, items: list[Any], value: Any, advanced: bool) -> None:
    if advanced:
        target, indices = _split_off_tensors(input, items)
        target.index_put_(
            indices, value if isinstance(value, Tensor) else input.new_full((), value)
        )
        return
    target = slicing.basic_index(input, tuple(items))
    if target._layout.same_elements(input._layout):
        target = input  # Autograd treats a write to the whole differently from one to a view.
    if isinstance(value, Tensor):
        value = _without_leading_ones(value, target.ndim)
        if value._storage is target._storage and _is_read_first(value, target):
            value = value.clone()
        target.copy_(value)
    elif target._layout.repeats:
        target.copy_(input.new_full((), value))  # Refused, although fill_ would not be.
    else:
        target.fill_(value)


@method
def __delitem__(self: Tensor, key: Any) -> None:
    raise TypeError("elements cannot be deleted from a tensor")


def _is_read_first(value: Tensor, target: Tensor) -> bool:
    """Whether an assignment allows an overlap, as in ``x[:] = x[0]``, that ``copy_`` refuses."""
    if value.shape == target.shape:
        return False
    spread = value._layout.expand(target._layout.shape)
    return not value.ndim or spread.repeats or spread.same_elements(target._layout)


def _without_leading_ones(value: Tensor, rank: int) -> Tensor:
    extra = value.ndim - rank
    return (
        value.view(value.shape[extra:]) if extra > 0 and set(value.shape[:extra]) == {1} else value
    )


@op(inplace=FUNCTION | METHOD, gpu_autocast=WIDEST, names=index_rules.index_put)
def index_put(input: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    """Return ``input`` after ``input[indices] = values``, or ``+=`` with repeats accumulating."""
    if not isinstance(indices, (tuple, list)) or not all(
        index is None or isinstance(index, Tensor) for index in indices
    ):
        raise TypeError("index_put: indices must be a tuple of tensors")
    given = [(at, index) for at, index in enumerate(indices) if index is not None]
    if not given:
        raise RuntimeError("index_put: at least one index must be a tensor")
    start, mask = given[0]
    if len(given) == 1 and mask.dtype in _MASKS and values.numel() == 1 and not accumulate:
        # One value under one mask needs no positions, and so no barrier.
        _check_mask(input, mask, start)
        mask = mask.bool().view(mask.shape + (1,) * (input.ndim - start - mask.ndim))
        return input.masked_fill(mask.to(input.device), values.view(()))
    if values.dtype is not input.dtype:
        raise RuntimeError(f"index_put: values are {values.dtype}, but the input is {input.dtype}")
    chosen = _select(input, indices)
    values = _without_leading_ones(values, len(chosen.shape)).expand(chosen.shape)
    return gathering.put_at(input, chosen.indices, chosen.axes, values, bool(accumulate))


@op(grads={})
def _nonzero(input: Tensor) -> Tensor:
    """The result's size depends on the data, so this is a barrier."""
    return host.adopt(np.argwhere(counting.contents("nonzero", input)).copy(), input.device)


@op(names=rules.nameless)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return the positions of the elements that are not zero: as rows, or as one tensor per dim."""
    if not as_tuple:
        return _nonzero(input)
    return _nonzero(input if input.ndim else input.view(1)).unbind(1)


@op(names=rules.unify_and_drop)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return, as a vector, the elements where ``mask`` holds."""
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_select: the mask must be bool, not {mask.dtype}")
    shape = shapes.broadcast(input.shape, mask.shape) or (1,)
    return input.expand(shape)[mask.expand(shape)]


@op(names=rules.nameless)
def argwhere(input: Tensor) -> Tensor:
    """Return a row of coordinates for each element that is not zero."""
    return _nonzero(input)
