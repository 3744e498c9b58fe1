"""Rules of the ops that move, add, merge, split or join dims."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rushlight._core import dtypes, shapes
from rushlight._core import names as basics
from rushlight._core.names import (
    Clash,
    Name,
    Names,
    checked_name,
    matched,
    replaced,
    unified,
    without,
)
from rushlight._core.shapes import Shape, wrap_dim, wrap_dims
from rushlight._names.rules import unify
from rushlight._names.use import Use, names_of, reads_dims


def _in_order(names: Names, order: Sequence[int]) -> Names:
    return tuple(names[dim] for dim in order[: len(names)])


def permute(use: Use) -> Names:
    return _in_order(use.names, wrap_dims(use["dims"] or use.rest, len(use.names)))


def swapped_order(rank: int, first: int, second: int) -> Shape:
    """Return the order of the dims after ``transpose``."""
    first, second = wrap_dim(first, rank), wrap_dim(second, rank)
    return tuple({first: second, second: first}.get(dim, dim) for dim in range(rank))


def swap(use: Use) -> Names:
    """The op's two dim arguments change places; with none, the last two dims do."""
    given = [use[name] for name in use.op.parameters[1:]] or [-2 * (len(use.names) > 1), -1]
    return _in_order(use.names, swapped_order(len(use.names), *given))


def moved_order(rank: int, sources: Shape, places: Shape) -> Shape:
    """Return the order of the dims after ``movedim``, given dims counted from the front."""
    order = [dim for dim in range(rank) if dim not in sources]
    for place, dim in sorted(zip(places, sources)):
        order.insert(place, dim)
    return tuple(order[:rank])


def move(use: Use) -> Names:
    order = moved_order(len(use.names), use.dims("source"), use.dims("destination"))
    return _in_order(use.names, order)


def squeeze(use: Use) -> Names:
    given = use.rest or use["dim"]
    chosen = range(len(use.names)) if given is None else wrap_dims(given, len(use.names))
    return without(use.names, [dim for dim in chosen if use.shape[dim : dim + 1] == (1,)])


def _with_new_dim(use: Use, names: Names) -> Names:
    dim = wrap_dim(use["dim"], len(names) + 1)
    return (*names[:dim], checked_name(use["name"]), *names[dim:])


@reads_dims
def unsqueeze(use: Use) -> Names:
    return _with_new_dim(use, use.names)


@reads_dims
def stack(use: Use) -> Names:
    return _with_new_dim(use, unify(use))


def cat(use: Use) -> Names | None:
    """A tensor of shape (0,) joins anything, and has no say."""
    parts = [each for each in use.tensors if each._layout.shape != (0,)] or use.tensors
    return unified(*map(names_of, parts)) if any(each._names for each in parts) else None


def diagonal(use: Use) -> Names:
    rest = without(use.names, (use.dim("dim1"), use.dim("dim2")))
    return (*rest, checked_name(use["outdim"]))


def flattened_range(
    start: Any, end: Any, name: Name, rank: int, names: Names = ()
) -> tuple[int, int, Name]:
    """Read ``flatten``'s arguments, as ``(dims, name)`` or as ``(start, end, name)``."""
    if not isinstance(start, (list, tuple)):
        return wrap_dim(start, rank), wrap_dim(end, rank), name
    dims = [wrap_dim(dim, rank) for dim in start]
    if not dims or dims != list(range(dims[0], dims[0] + len(dims))):
        listed = [names[dim] or dim for dim in dims] if names else dims
        raise Clash(
            f"the dims to merge, {listed}, must be one or more neighbours in order",
            "Bring them together with align_to or permute first.",
        )
    return dims[0], dims[-1], end if isinstance(end, str) else name


def flatten(use: Use) -> Names:
    start = use["start_dim"] if use["dims"] is None else use["dims"]
    for parameter in ("start_dim", "end_dim")[: 1 if isinstance(start, (list, tuple)) else 2]:
        use.resolve(parameter)
    start = use["start_dim"] if use["dims"] is None else use["dims"]
    first, last, name = flattened_range(
        start, use["end_dim"], use["out_dim"], len(use.names), use.names
    )
    if first == last and name is None:
        return use.names
    return (*use.names[:first], checked_name(name), *use.names[last + 1 :])


def ravel(use: Use) -> Names:
    return use.names if len(use.names) == 1 else ()


def named_sizes(sizes: Any, names: Any = None) -> tuple[Any, Names | None]:
    """Split ``unflatten``'s sizes from their names, if they have any."""
    if names is None and type(sizes) is tuple and sizes and type(sizes[0]) is int:
        return sizes, None  # Testing against abstract classes is slow.
    if names is not None:
        return sizes, basics.checked(names, len(sizes))
    pairs = list(sizes.items()) if isinstance(sizes, Mapping) else sizes
    if not (isinstance(pairs, Sequence) and pairs and isinstance(pairs[0], (tuple, list))):
        return pairs, None
    return [size for _, size in pairs], tuple(checked_name(name) for name, _ in pairs)


def unflatten(use: Use) -> Names:
    sizes, names = named_sizes(use["sizes"], use["names"])
    if names is None and len(sizes) == 1:
        return use.names
    return replaced(use.names, use.dim(), *(names or [None] * len(sizes)))


def _groups(old: Shape, new: Shape) -> Iterator[tuple[range, range]]:
    """Cut both shapes into runs with equal numbers of elements."""
    start = stop = (0, 0)
    while start != (len(old), len(new)):
        ours, theirs = start[0] + 1, start[1] + 1
        while (gap := math.prod(old[start[0] : ours]) - math.prod(new[start[1] : theirs])) != 0:
            ours, theirs = ours + (gap < 0), theirs + (gap > 0)
        stop = (len(old), len(new)) if ours >= len(old) or theirs >= len(new) else (ours, theirs)
        yield range(start[0], stop[0]), range(start[1], stop[1])
        start = stop


def _regrouped(names: Names, old: Shape, new: Shape) -> Names:
    result: list[Name] = [None] * len(new)
    if 0 in old:
        same = next((at for at, pair in enumerate(zip(old, new)) if pair[0] != pair[1]), None)
        return (*names[: min(len(new), len(old)) if same is None else same], *result)[: len(new)]
    for sources, targets in _groups(old, new):
        long_sources = [dim for dim in sources if old[dim] > 1]
        long_targets = [dim for dim in targets if new[dim] > 1]
        if len(sources) == 1 and len(long_targets) <= 1 and targets:
            result[(long_targets or targets)[0]] = names[sources[0]]
        elif len(long_sources) > 1 and len(long_targets) > 1 and any(names[x] for x in sources):
            mixed = ", ".join(repr(names[dim]) for dim in sources if names[dim])
            raise Clash(
                f"the sizes {list(new)} would mix up the elements of {mixed}",
                "To reorder dims use permute or align_to; to regroup them, flatten first.",
            )
    return tuple(result)


def reshape(use: Use) -> Names:
    """A dim that is neither merged nor split keeps its name. ``names=`` refines the result."""
    keywords = [use[name] for name in ("dtype", "shape", "size") if use[name] is not None]
    given = keywords[:1] or use.rest
    if given and isinstance(given[0], dtypes.dtype):
        return use.names
    new = shapes.infer_size(shapes.integers(given), math.prod(use.shape))
    return _regrouped(use.names, use.shape, new)


def reshape_as(use: Use) -> Names:
    other = use.tensors[1]
    new = shapes.infer_size(other._layout.shape, math.prod(use.shape))
    return unified(_regrouped(use.names, use.shape, new), names_of(other))


def same_names(use: Use) -> Names:
    """For ``resize_as_``, whose target takes the other's names as any write would."""
    return names_of(use.tensors[1])


@reads_dims
def tile(use: Use) -> Names:
    """Its ``dims`` are counts."""
    return use.names


def added_last(use: Use) -> Names:
    return (*use.names, None)


@reads_dims
def diag_embed(use: Use) -> Names:
    """The last dim is spread over two new ones."""
    names = list(use.names[:-1])
    for dim in sorted(wrap_dims((use["dim1"], use["dim2"]), len(names) + 2)):
        names.insert(dim, None)
    return tuple(names)


def rot90(use: Use) -> Names:
    order = swapped_order(len(use.names), *use.dims("dims"))
    return _in_order(use.names, order) if use["k"] % 2 else use.names


def meshgrid(use: Use) -> Names:
    names = [(names_of(each) or (None,))[0] for each in use.tensors]
    if use["indexing"] == "xy":
        names[:2] = names[1::-1]
    return tuple(names)


def atleast_3d(use: Use) -> list[Names]:
    return [x if len(x) >= 3 else (None, None, *x, None)[-3:] for x in map(names_of, use.tensors)]


def dstack(use: Use) -> Names:
    return unified(*atleast_3d(use))


def column_stack(use: Use) -> Names:
    return unified(*(x if len(x) >= 2 else (*x, None) for x in map(names_of, use.tensors)))


def repeat_interleave(use: Use) -> Names:
    """A count for each slice must match the dim. Counts alone give a new one."""
    if use["repeats"] is None or (use["dim"] is None and len(use.names) != 1):
        return ()
    dim = wrap_dim(use["dim"] or 0, len(use.names))
    return replaced(use.names, dim, matched(use.names[dim], *use.of("repeats")))
