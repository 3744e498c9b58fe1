"""Rules of the ops that look elements up, or write them, by position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from rushlight._core import dtypes
from rushlight._core import names as basics
from rushlight._core.names import Name, Names, matched, replaced, unified, without
from rushlight._names.use import Rule, Use, names_of
from rushlight._tensor.tensor import Tensor


def by_position(key: dict[Any, Any], names: Names, whole: Any) -> list[Any]:
    """Turn an index by name into the ordinary one, with ``whole`` on the other dims."""
    items: list[Any] = [whole] * len(names)
    for name, item in key.items():
        if dims_consumed(item) != 1:
            raise IndexError(f"the index of {name!r} must take exactly that one dim")
        items[basics.position(name, names)] = item
    return items


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype in (dtypes.bool_, dtypes.uint8)


def dims_consumed(item: Any) -> int:
    return item.ndim if _is_mask(item) else item is not None and item is not ...


def indexed(names: Names, items: Sequence[Any]) -> Names:
    """Return the names after indexing by ints, tensors, None and ``...``; all else is a slice."""
    rest, unmentioned = list(names), len(names) - sum(map(dims_consumed, items))
    result: list[Name] = []
    blocks: dict[int, Names] = {}  # Of each tensor, by its place in the result.
    for item in items:
        count = unmentioned if item is ... else dims_consumed(item)
        unmentioned *= item is not ...  # A second ellipsis stands for nothing.
        taken, rest = tuple(rest[:count]), rest[count:]
        if isinstance(item, Tensor):
            is_lone = sum(isinstance(each, Tensor) for each in items) == 1
            blocks[len(result)] = _block(item, taken, is_lone)
            result.append(None)
        elif not isinstance(item, int):
            result += [None] if item is None else taken
    if not blocks:
        return (*result, *rest)
    kept = without((*result, *rest), blocks)
    start = min(blocks) if max(blocks) - min(blocks) < len(blocks) else 0
    return kept[:start] + unified(*blocks.values()) + kept[start:]


def _block(index: Tensor, taken: Names, is_lone: bool) -> Names:
    """Return the names of the dims that an index puts in place of those that it takes."""
    if _is_mask(index):
        covered = unified(taken, names_of(index))
        return covered if len(covered) == 1 and (is_lone or index._names) else (None,)
    return taken if is_lone and index.ndim == 1 and not index._names else names_of(index)


def assign(use: Use) -> Names:
    return unified(indexed(use.names, use["items"]), use.of("value"))


def index_put(use: Use) -> Names:
    items = [slice(None) if index is None else index for index in use["indices"]]
    unified(indexed(use.names, items), use.of("values"))
    return use.names


def index_select(use: Use) -> Names:
    (name,) = use.of("index") or (None,)
    return replaced(use.names, use.dim(), name) if name and use.names else use.names


def _others(names: Names, dim: int) -> Names:
    return replaced(names, dim, None) if names else ()


def gather(use: Use) -> Names:
    """The dim that is looked up takes the index's name, if that has one."""
    index = names_of(use.tensors[1])
    if use["dim"] is None or not index:
        return index if len(index) == 1 else ()
    dim = use.dim()
    shared = unified(_others(use.names, dim), _others(index, dim))
    return replaced(shared, dim, index[dim] or (use.names or (None,))[dim])


def scatter(use: Use) -> Names:
    """Along ``dim`` only the index and the source must match. Elsewhere the target must too."""
    paired = unified(*map(names_of, use.tensors[1:]))
    unified(_others(use.names, use.dim()), _others(paired, use.dim()))
    return use.names


def scatter_slices(use: Use) -> Names:
    """Like ``scatter``, for an index with one entry for each slice of the source."""
    index, source = map(names_of, use.tensors[1:3])
    if source:
        matched(*index, source[use.dim()])
    unified(_others(use.names, use.dim()), _others(source, use.dim()))
    return use.names


def scatter_into(part: Rule) -> Rule:
    """For an op that puts ``src`` in the view that ``part`` names. The target's names stay."""

    def rule(use: Use) -> Names:
        unified(cast(Names, part(use)), use.of("src"))
        return use.names

    return rule


def put(use: Use) -> Names:
    """Index and source are read as flat, so their dims pair up only if their sizes agree."""
    if use["index"].shape == use["source"].shape:
        unified(use.of("index"), use.of("source"))
    return use.names


def segments(use: Use) -> Names:
    """Like ``gather``: the dim of the segments takes their name, if they have one."""
    *leading, name = use.of("lengths" if use["offsets"] is None else "offsets")
    axis = use.dim("axis")
    shared = unified(use.names[:axis], tuple(leading))
    return (*shared, name or use.names[axis], *use.names[axis + 1 :])
