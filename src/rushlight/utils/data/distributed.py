"""Each rank's share of a dataset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import rushlight as rl
from rushlight.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """Deals the indices out among the ranks, which all get as many. Some may be repeated for that.

    Call ``set_epoch`` before each epoch, or all are shuffled alike.
    """

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = (
            rl.distributed.get_world_size() if num_replicas is None else num_replicas
        )
        self.rank = rl.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"rank {self.rank} is not one of {self.num_replicas}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.num_samples = (
            len(dataset) + (0 if drop_last else self.num_replicas - 1)
        ) // self.num_replicas
        self.total_size = self.num_samples * self.num_replicas
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        count, generator = len(self.dataset), rl.Generator().manual_seed(self.seed + self.epoch)
        order = (
            rl.randperm(count, generator=generator, device="cpu").tolist()
            if self.shuffle
            else range(count)
        )
        return (order[at % count] for at in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples
