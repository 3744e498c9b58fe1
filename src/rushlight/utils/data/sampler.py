"""Orders in which to read a dataset. Given the same seed, each is the order that PyTorch picks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

import rushlight as rl
from rushlight._tensor.tensor import Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_Index = TypeVar("_Index", covariant=True)
_DRAWS_AT_ONCE = 32  # As in PyTorch, so that a shared generator is left in the same state.
_MOST_HELD = 1 << 26  # A longer run of weighted draws is made piece by piece.


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")


def _draw_seed(generator: rl.Generator | None) -> int:
    return rl.empty((), dtype=rl.int64).random_(generator=generator).item()


def _streamed(indices: Tensor) -> Iterator[int]:
    """Yield Python ints without making a list of them all, which is five times the size."""
    for piece in indices.split(1 << 16):
        yield from piece.tolist()


class Sampler(Generic[_Index]):
    """An iterable of indices, or of lists of them. A subclass defines ``__iter__``."""

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """``num_samples`` indices, from one shuffle after another or, with replacement, independent."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: rl.Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be a bool, not {replacement!r}")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_count("num_samples, or else the dataset's length,", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        generator = self.generator or rl.Generator().manual_seed(_draw_seed(None))
        step = _DRAWS_AT_ONCE if self.replacement else size
        rounds, rest = divmod(self.num_samples, step)
        # The last round draws even when nothing is left to take, as PyTorch's does.
        for count in itertools.chain(itertools.repeat(step, rounds), [rest]):
            if self.replacement:
                yield from rl.randint(size, (count,), generator=generator).tolist()
            elif count or self.generator:
                yield from _streamed(rl.randperm(size, generator=generator)[:count])

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(
        self, indices: Sequence[int] | Tensor | np.ndarray, generator: rl.Generator | None = None
    ) -> None:
        self.indices: Any = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in _streamed(rl.randperm(len(self.indices), generator=self.generator)):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """``num_samples`` indices, each as likely as its weight says."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor | np.ndarray,
        num_samples: int,
        replacement: bool = True,
        generator: rl.Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be a bool, not {replacement!r}")
        self.weights = rl.as_tensor(weights, dtype=rl.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"weights must have one dim, not sizes {list(self.weights.shape)}")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        step = self.num_samples
        if self.replacement and step > _MOST_HELD:
            step = max(len(self.weights), 1 << 16)
        for start in range(0, self.num_samples, step):
            count = min(step, self.num_samples - start)
            drawn = self.weights.multinomial(count, self.replacement, generator=self.generator)
            yield from _streamed(drawn)

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices in lists of ``batch_size``. ``drop_last`` omits a short one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be a bool, not {drop_last!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return full + bool(rest and not self.drop_last)
