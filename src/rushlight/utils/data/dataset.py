"""Datasets, and ways to cut and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

import rushlight as rl
from rushlight._tensor.tensor import Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_Sample = TypeVar("_Sample", covariant=True)


class _Indexed(Protocol[_Sample]):
    """Whatever gives samples by index will do as a dataset, such as a list."""

    def __getitem__(self, index: Any, /) -> _Sample: ...


class Dataset(Generic[_Sample]):
    """Samples by index. A subclass defines ``__getitem__`` and, usually, ``__len__``.

    It may also define ``__getitems__``, which takes a batch's indices and returns its samples.
    """

    def __getitem__(self, index: Any) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __add__(self, other: Any) -> ConcatDataset[_Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Sample], Iterable[_Sample]):
    """A stream of samples. Each worker iterates its own copy; see ``get_worker_info``."""

    def __add__(self, other: Any) -> Any:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample ``i`` is the tuple of every tensor's row ``i``."""

    def __init__(self, *tensors: Tensor) -> None:
        lengths = [tensor.size(0) for tensor in tensors]
        if len(set(lengths)) > 1:
            raise AssertionError(f"TensorDataset: the tensors differ in length: {lengths}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class StackDataset(Dataset[Any]):
    """Datasets side by side. A sample is a tuple of theirs, or a dict if they are named."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes datasets by position or by name, but not both")
        self.datasets: Any = args or kwargs
        lengths = [len(each) for each in self._parts()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset: the datasets differ in length: {lengths}")
        self._length = lengths[0]

    def _parts(self) -> Iterable[Any]:
        return self.datasets.values() if isinstance(self.datasets, dict) else self.datasets

    def _sample(self, fields: Iterable[Any]) -> Any:
        return dict(zip(self.datasets, fields)) if isinstance(self.datasets, dict) else (*fields,)

    def __getitem__(self, index: Any) -> Any:
        return self._sample([each[index] for each in self._parts()])

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        if type(self).__getitem__ is not StackDataset.__getitem__:  # A subclass changes samples.
            return [self[each] for each in indices]
        columns = [_samples_at(each, indices) for each in self._parts()]
        return [self._sample(fields) for fields in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_Sample]):
    """Indexed datasets, one after another."""

    def __init__(self, datasets: Iterable[_Indexed[_Sample]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one dataset")
        if any(isinstance(each, IterableDataset) for each in self.datasets):
            raise AssertionError("ConcatDataset cannot index an IterableDataset; use ChainDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> _Sample:
        if index < -len(self):
            raise ValueError(f"index {index} is before the first of {len(self)} samples")
        if index < 0:
            index = index + len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError("ChainDataset joins only IterableDatasets; use ConcatDataset")
            yield from dataset

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[_Sample]):
    """The samples of ``dataset`` at ``indices``."""

    def __init__(
        self, dataset: _Indexed[_Sample], indices: Sequence[int] | Tensor | np.ndarray
    ) -> None:
        self.dataset: Any = dataset
        self.indices: Any = indices

    def __getitem__(self, index: Any) -> _Sample:
        if isinstance(index, list):
            return self.dataset[[self.indices[each] for each in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: list[int]) -> list[_Sample]:
        if type(self).__getitem__ is not Subset.__getitem__:  # A subclass changes its samples.
            return [self[each] for each in indices]
        return _samples_at(self.dataset, [self.indices[each] for each in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _samples_at(dataset: Any, indices: Iterable[Any]) -> list[Any]:
    if several := getattr(dataset, "__getitems__", None):
        return several(indices)
    return [dataset[index] for index in indices]


def random_split(
    dataset: Any, lengths: Sequence[Any], generator: rl.Generator | None = None
) -> list[Subset[Any]]:
    """Deal the samples at random into subsets, given by counts or by fractions that sum to 1."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        lengths = _counts(lengths, total)
    if sum(lengths) != total:
        raise ValueError(f"random_split: lengths {list(lengths)} do not sum to {total} samples")
    order = rl.randperm(total, generator=generator).tolist()
    ends = itertools.accumulate(lengths)
    return [Subset(dataset, order[end - length : end]) for end, length in zip(ends, lengths)]


def _counts(fractions: Sequence[float], total: int) -> list[int]:
    if not all(0 <= each <= 1 for each in fractions):
        raise ValueError(f"random_split: fractions must be from 0 to 1, got {list(fractions)}")
    counts = [math.floor(total * each) for each in fractions]
    for spare in range(total - sum(counts)):
        counts[spare % len(counts)] += 1
    if 0 in counts:
        warnings.warn(f"random_split: subset {counts.index(0)} is empty", stacklevel=3)
    return counts
