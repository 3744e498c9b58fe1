"""``torch.utils._pytree``: the leaves of nested containers."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from rushlight.compat._stand_ins import unsupported

PyTree = Context = Any


class _Kind(NamedTuple):
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten_fn: Callable[[list[Any], Any], Any]


class TreeSpec(NamedTuple):
    """A container without its leaves. A leaf's has no ``type``."""

    type: Any = None
    context: Any = None
    children_specs: tuple[TreeSpec, ...] = ()

    @property
    def num_leaves(self) -> int:
        return 1 if self.type is None else sum(each.num_leaves for each in self.children_specs)


SUPPORTED_NODES: dict[Any, _Kind] = {
    tuple: _Kind(lambda x: (x, None), lambda items, _: tuple(items)),
    list: _Kind(lambda x: (x, None), lambda items, _: list(items)),
    NamedTuple: _Kind(lambda x: (x, type(x)), lambda items, kind: kind(*items)),
    dict: _Kind(lambda x: (x.values(), list(x)), lambda items, keys: dict(zip(keys, items))),
    collections.OrderedDict: _Kind(
        lambda x: (x.values(), list(x)),
        lambda items, keys: collections.OrderedDict(zip(keys, items)),
    ),
    collections.defaultdict: _Kind(
        lambda x: (x.values(), (x.default_factory, list(x))),
        lambda items, kept: collections.defaultdict(kept[0], zip(kept[1], items)),
    ),
    collections.deque: _Kind(lambda x: (x, x.maxlen), collections.deque),
}


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **options: Any) -> None:
    SUPPORTED_NODES[cls] = _Kind(flatten_fn, unflatten_fn)


def tree_flatten(tree: Any, is_leaf: Any = None) -> tuple[list[Any], TreeSpec]:
    kind = NamedTuple if isinstance(tree, tuple) and hasattr(tree, "_fields") else type(tree)
    if kind not in SUPPORTED_NODES or (is_leaf is not None and is_leaf(tree)):
        return [tree], TreeSpec()
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    parts = [tree_flatten(each, is_leaf) for each in children]
    leaves = [leaf for part, _ in parts for leaf in part]
    return leaves, TreeSpec(kind, context, tuple(spec for _, spec in parts))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    def rebuilt(spec: TreeSpec, source: Iterator[Any]) -> Any:
        if spec.type is None:
            return next(source)
        children = [rebuilt(each, source) for each in spec.children_specs]
        return SUPPORTED_NODES[spec.type].unflatten_fn(children, spec.context)

    if len(leaves := list(leaves)) != treespec.num_leaves:
        raise ValueError(f"tree_unflatten: {len(leaves)} leaves for {treespec.num_leaves} places")
    return rebuilt(treespec, iter(leaves))


def tree_leaves(tree: Any, is_leaf: Any = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: Any = None) -> Any:
    leaves, specs = zip(*(tree_flatten(each, is_leaf) for each in (tree, *rests)))
    if any(spec != specs[0] for spec in specs):
        raise ValueError("tree_map: the trees have different structures")
    return tree_unflatten(map(func, *leaves), specs[0])


def tree_map_only(kind: Any, func: Callable[..., Any], tree: Any, is_leaf: Any = None) -> Any:
    return tree_map(lambda x: func(x) if isinstance(x, kind) else x, tree, is_leaf=is_leaf)


# Libraries pass it when they register a class. Only paths to leaves would need it.
_dict_flatten_with_keys = unsupported("torch.utils._pytree._dict_flatten_with_keys")
