"""Make one batch, in the loader's own process or in a worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from rushlight.utils.data.dataset import IterableDataset, _samples_at


class Fetcher:
    """Turns what the sampler yields into a batch. For a stream, only a batch's length counts."""

    def __init__(
        self, dataset: Any, collate: Callable[[Any], Any], batched: bool, drop_last: bool
    ) -> None:
        self.dataset = dataset
        self._collate, self._batched, self._drop_last = collate, batched, drop_last
        self._stream: Any = None

    def start_epoch(self) -> None:
        if isinstance(self.dataset, IterableDataset):
            self._stream = iter(self.dataset)

    def fetch(self, index: Any) -> Any:
        """Return a batch, or raise StopIteration at the end of a stream."""
        if self._stream is not None:
            return self._collate(self._take(len(index)) if self._batched else next(self._stream))
        return self._collate(
            _samples_at(self.dataset, index) if self._batched else self.dataset[index]
        )

    def _take(self, count: int) -> list[Any]:
        # islice would call __iter__ again, which rewinds a dataset that is its own iterator.
        samples = list(map(next, itertools.repeat(self._stream, count)))
        if len(samples) < count:
            self._stream = iter(())
            if self._drop_last or not samples:
                raise StopIteration
        return samples
