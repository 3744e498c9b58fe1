"""The loader: a dataset's samples in batches, made here or by worker processes."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import rushlight as rl
from rushlight.utils.data import _worker
from rushlight.utils.data._fetching import Fetcher
from rushlight.utils.data._pool import Pool
from rushlight.utils.data._utils.collate import default_collate, default_convert
from rushlight.utils.data._worker import get_worker_info
from rushlight.utils.data.dataset import IterableDataset, _Indexed
from rushlight.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    _draw_seed,
)

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample = TypeVar("_Sample", covariant=True)
# The samplers are built from these, so a later change would be ignored.
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class DataLoader(Generic[_Sample]):
    """An iterable of batches.

    Batches come in the sampler's order whatever ``num_workers`` and ``in_order`` are.
    ``batch_size=None`` yields single samples. ``timeout`` limits the wait, in seconds, for a
    worker's batch. ``pin_memory`` has no effect: the driver makes the same copy.
    """

    def __init__(
        self,
        dataset: _Indexed[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: rl.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_workers(
            num_workers, timeout, prefetch_factor, persistent_workers, multiprocessing_context
        )
        _check_sampling(dataset, batch_size, shuffle, sampler, batch_sampler, drop_last)
        if sampler is None:
            sampler = _default_sampler(dataset, shuffle, generator)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset: Any = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._iterator: _WorkerIterator | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_iterator" in vars(self):
            raise ValueError(f"a DataLoader's {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __iter__(self) -> _Iterator:
        if not self.num_workers:
            return _LocalIterator(self)
        if not self.persistent_workers:
            return _WorkerIterator(self)
        if self._iterator is None or not self._iterator.is_usable():
            self._iterator = _WorkerIterator(self)
        else:
            self._iterator.start_epoch()
        return self._iterator

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        samples: Any = self.dataset
        return len(BatchSampler(samples, self.batch_size or 1, self.drop_last))

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler


def _check_workers(
    count: int, timeout: float, prefetch: int | None, persistent: bool, context: Any
) -> None:
    if count < 0 or timeout < 0:
        raise ValueError(f"num_workers and timeout cannot be negative, got {count} and {timeout}")
    if prefetch is not None and prefetch <= 0:
        raise ValueError(f"prefetch_factor must be positive, not {prefetch}")
    if not count and (prefetch or persistent or context is not None):
        raise ValueError(
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0"
        )


def _check_sampling(
    dataset: Any, batch_size: Any, shuffle: Any, sampler: Any, batch_sampler: Any, drop_last: bool
) -> None:
    has_order = shuffle or sampler is not None
    if isinstance(dataset, IterableDataset) and (has_order or batch_sampler is not None):
        raise ValueError("an IterableDataset sets its own order, so takes no shuffle or sampler")
    if shuffle and sampler is not None:
        raise ValueError("pass shuffle or sampler, not both")
    if batch_sampler is not None and (batch_size != 1 or has_order or drop_last):
        raise ValueError("batch_sampler cannot go with batch_size, shuffle, sampler or drop_last")
    if batch_size is None and drop_last:
        raise ValueError("drop_last needs a batch_size")


class _Endless(Sampler[None]):
    """A stream has no indices, and says itself when it ends."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


def _default_sampler(dataset: Any, shuffle: bool | None, generator: Any) -> Sampler[Any]:
    if isinstance(dataset, IterableDataset):
        return _Endless()
    return RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)


class _Iterator(Iterator[Any]):
    """Holds no reference to the loader, so that a dropped loader's workers end at once."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        batched = loader.batch_sampler is not None
        self._fetcher = Fetcher(loader.dataset, loader.collate_fn, batched, loader.drop_last)
        self._sampler = loader._index_sampler
        self._indices = iter(self._sampler)
        # Drawn even with no workers, so that later random numbers are PyTorch's.
        self._base_seed = _draw_seed(loader.generator)

    def __len__(self) -> int:
        return len(self._sampler)


class _LocalIterator(_Iterator):
    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.timeout:
            raise AssertionError("a DataLoader's timeout needs num_workers > 0")
        super().__init__(loader)
        self._fetcher.start_epoch()

    def __next__(self) -> Any:
        return self._fetcher.fetch(next(self._indices))


class _WorkerIterator(_Iterator):
    """Deals batches to the workers in turn, and collects them in the same turn."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._workers = range(loader.num_workers)
        self._prefetch = loader.prefetch_factor or 2
        self._timeout = loader.timeout
        self._persistent = loader.persistent_workers
        self._due: collections.deque[int] = collections.deque()  # Who owes each coming batch.
        context = loader.multiprocessing_context or multiprocessing.get_context()
        job = (self._fetcher, loader.worker_init_fn)
        self._pool = Pool(context, job, loader.num_workers, self._base_seed)
        self.start_epoch()

    def is_usable(self) -> bool:
        return self._pool.close.alive

    def start_epoch(self) -> None:
        while self._due:  # Left over from an epoch that was cut short.
            self._pool.reply(self._due.popleft(), self._timeout)
        self._indices = iter(self._sampler)
        for worker in self._workers:
            self._pool.request(worker, _worker.NEW_EPOCH)
        for worker in list(self._workers) * self._prefetch:
            self._deal(worker)

    def _deal(self, worker: int) -> None:
        try:
            index = next(self._indices)
        except StopIteration:
            self._indices = iter(())  # A sampler may rewind once it has ended.
        else:
            self._pool.request(worker, _worker.FETCH, index)
            self._due.append(worker)

    def __next__(self) -> Any:
        while self._due:
            if not self.is_usable():
                raise RuntimeError("this DataLoader iterator's workers have failed; make a new one")
            worker = self._due[0]
            kind, payload = self._pool.reply(worker, self._timeout)
            self._due.popleft()
            if kind == _worker.BATCH:
                self._deal(worker)
                return payload
            if kind == _worker.END:
                continue
            if kind == _worker.BROKEN:
                self._pool.abort()
            else:
                self._deal(worker)
            try:
                raise payload
            finally:
                del payload  # The traceback holds this frame, and a cycle would keep the workers.
        if not self._persistent:
            self._pool.close()
        raise StopIteration
