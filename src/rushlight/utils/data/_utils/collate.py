"""Turn samples into tensors, keeping the containers that they came in."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

import rushlight as rl
from rushlight._tensor.tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dim, field by field. Strings are left as they are."""
    first = batch[0]
    if isinstance(first, Tensor):
        return rl.stack(list(batch))
    if isinstance(first, np.ndarray):
        if not _is_numeric(first):
            raise TypeError(f"default_collate: cannot batch arrays of dtype {first.dtype}")
        if all(_matches(each, first) for each in batch):
            return rl.from_numpy(np.array(batch, order="C"))  # One copy, and no graph.
        return rl.stack([rl.as_tensor(each) for each in batch])
    if isinstance(first, (np.bool_, np.number, int, float)):
        return rl.tensor(batch, dtype=rl.float64 if isinstance(first, float) else None)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([each[key] for each in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: samples must be of equal size, got lengths {sorted(lengths)}"
            )
        return _like(first, [default_collate(field) for field in zip(*batch)])
    raise TypeError(
        f"default_collate: cannot batch a {type(first).__name__}. Return tensors, arrays, numbers "
        "or strings, or containers of them, or pass a collate_fn."
    )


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
