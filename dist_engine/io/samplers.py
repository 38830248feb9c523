"""Batches, and which samples of them a worker gets. Nothing is padded."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.ranges import even_bounds
from dist_engine.comm.job.world import world
from dist_engine.io.orders import RandomSampler, Sampler, SequenceSampler, positive
from dist_engine.io.orders import epoch_order as epoch_order
from dist_engine_ops.core.arrays import Array


class BatchPlan:
    """The samples of each global batch, for a DataLoader and the trainer alike. With no seed they come in order."""

    def __init__(self, samples: int, batch_size: int, seed: int | None, drop_last: bool = False) -> None:
        self.batch_size = batch_size
        self.per_epoch = samples // batch_size if drop_last else -(-samples // batch_size)
        self._samples = samples
        self._order = None if seed is None else lru_cache(1)(partial(epoch_order, samples, seed))

    def batch(self, epoch: int, number: int) -> "Share":
        start, stop = number * self.batch_size, min((number + 1) * self.batch_size, self._samples)
        return Share(np.arange(start, stop) if self._order is None else self._order(epoch)[start:stop], 0)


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


def as_share(batch: Sequence[Any]) -> Share:
    """A user's sampler may index its data set by a name, or by a tuple such as (size, number)."""
    if any(isinstance(index, str | tuple | list) for index in batch):
        return Share(np.fromiter(batch, object), 0)
    return Share(np.asarray(batch, int), 0)


def nested_samplers(sampler: Any) -> Iterator[Any]:
    """A sampler, the one that it draws from, and so on."""
    if sampler is not None:
        yield sampler
        for name in ("batch_sampler", "sampler"):
            yield from nested_samplers(getattr(sampler, name, None))


def set_epochs(sampler: Any, epoch: int) -> None:
    for each in nested_samplers(sampler):
        if hasattr(each, "set_epoch"):
            each.set_epoch(epoch)


class BatchSampler(Sampler):
    """Cuts a sampler's indices, or a data set's, into batches. Every worker gets all of them."""

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None) or (shuffle and dataset is None):
            raise ValueError("BatchSampler takes either a dataset, which it may shuffle, or a sampler")
        if dataset is not None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler = sampler
        self.shuffle = shuffle
        self.batch_size = positive("batch_size", batch_size)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        least = self.batch_size if self.drop_last else 1
        while len(batch := list(itertools.islice(indices, self.batch_size))) >= least:
            yield batch

    def __len__(self) -> int:
        return BatchPlan(len(self.sampler), self.batch_size, None, self.drop_last).per_epoch


class DistributedBatchSampler(BatchSampler):
    """Cuts each epoch into global batches and yields this worker's part of each.

    Give `batch_size` for each worker, or `global_batch_size` for batches that do not depend on the workers, or a
    `batch_sampler` that yields the global batches. Every worker gets the same number of batches, so its part of the
    last may be short or empty. Each pass is a new epoch.
    """

    batch_sampler: Any = None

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
        batch_sampler: Iterable[Sequence[int]] | None = None,
    ) -> None:
        self.workers = world().size if num_replicas is None else num_replicas
        self.rank = world().rank if rank is None else rank
        if [batch_size is None, global_batch_size is None, batch_sampler is None].count(False) != 1:
            raise ValueError("give one of batch_size and global_batch_size, or a batch_sampler")
        if batch_sampler is not None:
            if shuffle or drop_last or seed:
                raise ValueError("a batch_sampler decides the order itself, so give shuffle, drop_last and seed to it")
            if any(isinstance(each, DistributedBatchSampler) for each in nested_samplers(batch_sampler)):
                raise ValueError("batch_sampler must yield whole batches, and a DistributedBatchSampler yields parts")
            global_batch_size = getattr(batch_sampler, "batch_size", None) or 1
        self.global_batch_size = global_batch_size or (batch_size or 0) * self.workers
        if self.global_batch_size < 1 or not 0 <= self.rank < self.workers:
            raise ValueError(f"the batch size must be positive, and rank {self.rank} below {self.workers} replicas")
        self.dataset = dataset
        self.batch_sampler = batch_sampler
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.seed = seed
        self.epoch = 0
        # These and the two properties are for subclasses that were written for PaddlePaddle.
        self.nranks, self.local_rank = self.workers, self.rank
        self.batch_size = -(-self.global_batch_size // self.workers)

    @cached_property
    def num_samples(self) -> int:
        return -(-len(self.dataset) // self.nranks)

    @cached_property
    def total_size(self) -> int:
        return self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self._plan().per_epoch if self.batch_sampler is None else len(self.batch_sampler)

    def _plan(self) -> BatchPlan:
        return BatchPlan(len(self.dataset), self.global_batch_size, self.seed if self.shuffle else None, self.drop_last)

    def _global_batches(self, epoch: int) -> Iterable[Share]:
        if self.batch_sampler is None:
            plan = self._plan()
            return (plan.batch(epoch, number) for number in range(plan.per_epoch))
        set_epochs(self.batch_sampler, epoch)
        batches = list(map(as_share, self.batch_sampler))
        if self.workers == 1 or self.workers != world().size:
            return batches
        return world().on_first_rank(lambda: batches)  # A user's sampler may draw from any generator.

    def shares(self, epoch: int) -> Iterator[Share]:
        return (batch.of_rank(self.rank, self.workers) for batch in self._global_batches(epoch))

    def __iter__(self) -> Iterator[list[int]]:
        self.epoch += 1
        return (share.indices.tolist() for share in self.shares(self.epoch - 1))
