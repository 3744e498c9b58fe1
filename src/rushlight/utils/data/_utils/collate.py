"""Turn samples into tensors, keeping the containers that they came in."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._tensor.tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dim, field by field. Strings are left as they are."""
    return collate(batch, collate_fn_map=default_collate_fn_map)


def collate(batch: Sequence[Any], *, collate_fn_map: Mapping[Any, Any] | None = None) -> Any:
    """Batch samples by the function that the map has for their type, or else field by field."""
    first, functions = batch[0], collate_fn_map or {}
    if type(first) in functions:
        return functions[type(first)](batch, collate_fn_map=functions)
    for kinds, function in functions.items():
        if isinstance(first, kinds):
            return function(batch, collate_fn_map=functions)
    inner = functools.partial(collate, collate_fn_map=functions)
    if isinstance(first, Mapping):
        return _like(first, {key: inner([each[key] for each in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: samples must be of equal size, got lengths {sorted(lengths)}"
            )
        return _like(first, [inner(field) for field in zip(*batch)])
    raise TypeError(
        f"default_collate: cannot batch a {type(first).__name__}. Return tensors, arrays, numbers "
        "or strings, or containers of them, or pass a collate_fn."
    )


def collate_tensor_fn(batch: Sequence[Tensor], *, collate_fn_map: Any = None) -> Tensor:
    return rl.stack(list(batch))


def _of_arrays(batch: Sequence[np.ndarray], *, collate_fn_map: Any) -> Any:
    first = batch[0]
    if not _is_numeric(first):
        raise TypeError(f"default_collate: cannot batch arrays of dtype {first.dtype}")
    usual = collate_fn_map.get(Tensor) is collate_tensor_fn
    if usual and all(_matches(each, first) for each in batch):
        return rl.as_tensor(np.array(batch, order="C"))  # One copy, and no graph.
    return collate([rl.as_tensor(each) for each in batch], collate_fn_map=collate_fn_map)


def _of_numbers(batch: Sequence[Any], *, collate_fn_map: Any) -> Tensor:
    return rl.tensor(batch, dtype=rl.float64 if isinstance(batch[0], float) else None)


def _as_they_are(batch: Sequence[Any], *, collate_fn_map: Any) -> Sequence[Any]:
    return batch


# Programs add entries for their own types.
default_collate_fn_map: dict[Any, Any] = {
    Tensor: collate_tensor_fn,
    np.ndarray: _of_arrays,
    **dict.fromkeys([(np.bool_, np.number), float, int], _of_numbers),
    **dict.fromkeys([str, bytes], _as_they_are),
}


def default_convert(data: Any) -> Any:
    """Turn the NumPy arrays and scalars in one sample into tensors."""
    if isinstance(data, (np.ndarray, np.generic)):
        return rl.as_tensor(data) if _is_numeric(data) else data
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like(data, [default_convert(each) for each in data])
    return data


def _is_numeric(array: np.ndarray | np.generic) -> bool:
    return array.dtype.kind not in "SUO"


def _matches(sample: Any, first: np.ndarray) -> bool:
    return type(sample) is np.ndarray and (sample.shape, sample.dtype) == (first.shape, first.dtype)


def _like(model: Any, contents: Any) -> Any:
    """Return a dict's or a list's contents in a container like ``model``, if possible."""
    if isinstance(model, tuple):  # Plain tuples become lists, as in PyTorch.
        return type(model)(*contents) if hasattr(model, "_fields") else contents
    try:
        if not isinstance(model, (MutableMapping, MutableSequence)):
            return type(model)(contents)
        container = copy.copy(model)  # Keeps whatever else a subclass holds.
        for key, value in contents.items() if isinstance(contents, dict) else enumerate(contents):
            container[key] = value
        return container
    except TypeError:
        return contents
