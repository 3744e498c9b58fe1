"""Split nested arguments or results into their tensors and a hashable form, and join them again."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from rushlight._core import devices, dtypes
from rushlight._tensor.tensor import Tensor

_PLAIN = (type(None), bool, int, float, str, dtypes.dtype, devices.device)

Form = tuple[Any, ...] | None  # None stands for a tensor.


class UnknownLeaf(Exception):
    """The tree holds something that is neither a tensor nor a plain value."""


def split(tree: Any, tensors: list[Tensor]) -> Form:
    """Append the tree's tensors, and return the rest."""
    kind = type(tree)
    if kind is Tensor:
        tensors.append(tree)
        return None
    if kind in (tuple, list) or (isinstance(tree, tuple) and hasattr(kind, "_make")):
        return kind, *[split(each, tensors) for each in tree]
    if kind in (dict, OrderedDict):
        return kind, *[split(each, tensors) for each in tree.items()]
    if kind in _PLAIN:
        return None, tree, repr(tree)  # The text tells 1 from 1.0, and 0.0 from -0.0.
    raise UnknownLeaf


def join(form: Form, tensors: Iterator[Tensor]) -> Any:
    if form is None:
        return next(tensors)
    kind, *parts = form
    if kind is None:
        return parts[0]
    make: Any = getattr(kind, "_make", kind)
    return make([join(each, tensors) for each in parts])
