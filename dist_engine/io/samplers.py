"""Which samples a worker gets. The order depends on the seed and the epoch alone; nothing is padded."""

from collections.abc import Iterator, Sized
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dist_engine.base.ranges import even_bounds
from dist_engine.comm.job.world import world
from dist_engine_ops.core.arrays import Array


def epoch_order(length: int, seed: int, epoch: int) -> Array:
    # RandomState, whose stream NumPy never changes: a run may be resumed after an upgrade.
    return np.random.RandomState([seed % 2**32, seed >> 32, epoch]).permutation(length)


class BatchPlan:
    """The samples of each global batch, for a DataLoader and the trainer alike. With no seed they come in order."""

    def __init__(self, samples: int, batch_size: int, seed: int | None, drop_last: bool = False) -> None:
        self.batch_size = batch_size
        self.per_epoch = samples // batch_size if drop_last else -(-samples // batch_size)
        self._order = lru_cache(1)(
            lambda epoch: np.arange(samples) if seed is None else epoch_order(samples, seed, epoch)
        )

    def batch(self, epoch: int, number: int) -> "Share":
        return Share(self._order(epoch)[number * self.batch_size :][: self.batch_size], 0)


class Share(NamedTuple):
    """Part of a global batch, and the position in that batch at which it starts."""

    indices: Array
    first: int

    def of_rank(self, rank: int, workers: int) -> "Share":
        start, stop = even_bounds(len(self.indices), workers)[rank : rank + 2]
        return Share(self.indices[start:stop], self.first + start)

    def split(self, size: int) -> list["Share"]:
        starts = range(0, len(self.indices), size)
        return [Share(self.indices[start : start + size], self.first + start) for start in starts]


class DistributedBatchSampler:
    """Cuts each epoch into global batches and yields this worker's part of each.

    Give `batch_size` for each worker, or `global_batch_size` for batches that do not depend on the workers. Every
    worker gets the same number of batches, so its part of the last may be short or empty. Each pass is a new epoch.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
        *,
        global_batch_size: int | None = None,
        seed: int = 0,
    ) -> None:
        self.workers = world().size if num_replicas is None else num_replicas
        self.rank = world().rank if rank is None else rank
        if (batch_size is None) == (global_batch_size is None):
            raise ValueError("give one of batch_size and global_batch_size")
        self.global_batch_size = global_batch_size or (batch_size or 0) * self.workers
        if self.global_batch_size < 1 or not 0 <= self.rank < self.workers:
            raise ValueError(f"the batch size must be positive, and rank {self.rank} below {self.workers} replicas")
        self.dataset = dataset
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.seed = seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self._plan().per_epoch

    def _plan(self) -> BatchPlan:
        return BatchPlan(len(self.dataset), self.global_batch_size, self.seed if self.shuffle else None, self.drop_last)

    def shares(self, epoch: int) -> Iterator[Share]:
        plan = self._plan()
        return (plan.batch(epoch, number).of_rank(self.rank, self.workers) for number in range(plan.per_epoch))

    def __iter__(self) -> Iterator[list[int]]:
        self.epoch += 1
        return (share.indices.tolist() for share in self.shares(self.epoch - 1))
