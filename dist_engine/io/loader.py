"""The DataLoader."""

import itertools
import operator
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeGuard

from dist_engine.base import progress
from dist_engine.base.messages import warn
from dist_engine.comm.job.world import world
from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.modes import is_grad_enabled
from dist_engine.imperative.core.place import CPU
from dist_engine.io.collation import as_tensors, collate, empty_batch
from dist_engine.io.datasets import IterableDataset, is_made_of_arrays, rows_of
from dist_engine.io.orders import SeededSampler, SequenceSampler
from dist_engine.io.samplers import BatchSampler, DistributedBatchSampler, Share, as_share, nested_samplers, set_epochs
from dist_engine.io.workers import Readers, WorkerInfo, WorkerOptions, as_worker

UNDIVIDED = (
    "a BatchSampler does not divide the data, so each worker gets all of its batches. To give each a part of every "
    "batch, write DistributedBatchSampler(dataset, batch_sampler=BatchSampler(...))."
)
MASKED = "{} gives masked arrays. A batch has no mask, and takes what lies under it. Use their filled(NUMBER)."
ONE_READER = (
    "num_workers starts no process for an IterableDataset, as its samples would then depend on their number. The main "
    "process reads it, as worker 0 of 1. To read in parallel, write a Dataset."
)


def key_of(index: Any) -> int:
    return zlib.crc32(repr(index).encode()) if isinstance(index, str | tuple | list) else int(index)


def keyed_sample(dataset: Any, index: Any, seed: int, epoch: int) -> Any:
    progress.advance()  # A batch of slow samples may take longer than the timeout.
    sample = randomness.load_with_key((seed, epoch, key_of(index)), dataset.__getitem__, index)
    for field in sample.values() if type(sample) is dict else sample if type(sample) in (tuple, list) else [sample]:
        if type(field).__name__ == "MaskedArray" and field.mask.any():  # As netCDF4 gives.
            warn_user(MASKED.format(type(dataset).__name__))
    return sample


def knows_positions(sampler: Any) -> TypeGuard[DistributedBatchSampler]:
    """A subclass with an `__iter__` of its own does not say where in a global batch its samples stand."""
    return isinstance(sampler, DistributedBatchSampler) and type(sampler).__iter__ is DistributedBatchSampler.__iter__


class BatchRequest(NamedTuple):
    share: Share
    seed: int
    epoch: int


def load_batch(
    dataset: Any, collate_fn: Callable[[list[Any]], Any] | None, is_shared: bool, job: BatchRequest
) -> tuple[randomness.Samples | None, Any]:
    share, seed, epoch = job

    def collated(indices: list[int]) -> Any:
        samples = [keyed_sample(dataset, index, seed, epoch) for index in indices]
        key = (seed, epoch, key_of(indices[0]), len(indices))
        return as_tensors(randomness.load_with_key(key, collate_fn or collate, samples))

    positions = randomness.Samples(share.first, len(share.indices)) if is_shared else None
    if collate_fn is None and is_made_of_arrays(dataset):
        return positions, rows_of(dataset, share.indices)
    if not len(share.indices):
        return positions, empty_batch(lambda count: collated([0] * count))
    return positions, collated(share.indices.tolist())


class DataLoader:
    """Yields batches as tensors. Only a DistributedBatchSampler divides the data among workers.

    `num_workers` processes read the batches ahead. With none, and from a stream, the caller's thread reads each.
    """

    def __init__(
        self,
        dataset: Any,
        *,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        return_list: bool = True,
        use_shared_memory: bool = True,  # Batches always cross in memory.
        places: Any = None,
        prefetch_factor: int = 2,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if not return_list or places not in (None, CPU, "cpu") or batch_size is None:
            raise ValueError("DataLoader does not support return_list=False, batch_size=None or places but the CPU")
        self._streamed = isinstance(dataset, IterableDataset)
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ValueError("with a batch_sampler, give batch_size, shuffle and drop_last to the sampler")
        if self._streamed and (shuffle or batch_sampler is not None):
            raise ValueError("an IterableDataset decides its own order, and takes no shuffle or batch_sampler")
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        if num_workers < 0 or timeout < 0 or prefetch_factor < 1:
            raise ValueError("num_workers and timeout must not be negative, and prefetch_factor must be positive")
        if self._streamed and num_workers and timeout:
            raise ValueError("an IterableDataset is read in the main process, and takes no timeout")
        if self._streamed and num_workers:
            warn_user(ONE_READER)
        self._shared = knows_positions(batch_sampler)
        if batch_sampler is None and not self._streamed:
            seed = int(randomness.generator().integers(2**32)) if shuffle else 0
            batch_sampler = DistributedBatchSampler(dataset, batch_size, 1, 0, shuffle, drop_last, seed=seed)
        self.dataset, self.batch_sampler = dataset, batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.num_workers = num_workers
        self._use_buffer_reader = use_buffer_reader
        self._options = WorkerOptions(prefetch_factor, timeout, worker_init_fn, persistent_workers)
        self._idle_readers: Readers | None = None
        self._epoch = self._position = self._resume_at = 0

    @property
    def epoch(self) -> int:
        """The epoch under way, or else the next one."""
        return self._epoch

    def __len__(self) -> int:
        if self._streamed:
            raise TypeError("a loader over an IterableDataset has no length")
        return len(self.batch_sampler)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        self._warn_if_undivided()
        if knows_positions(sampler := self.batch_sampler):
            self._epoch = sampler.epoch
            sampler.epoch = sampler.epoch + 1
        elif type(sampler) is BatchSampler and isinstance(sampler.sampler, SeededSampler):
            self._epoch = sampler.sampler.epoch
        elif self._position and not self._resume_at:  # The last pass was left early.
            self._epoch += 1
        self._position = self._resume_at
        self._resume_at = 0
        opened = None
        batches = self._batches(self._position)
        try:
            for samples, batch in batches:
                self._position += 1
                if samples is not None:
                    randomness.open_batch(samples, opened)
                    opened = samples
                yield batch
            self._epoch = self._epoch + 1
            self._position = 0
        finally:
            batches.close()
            randomness.close_batch(opened)

    __call__ = __iter__  # PaddlePaddle scripts write `for batch in loader():`.

    def _warn_if_undivided(self) -> None:
        """A user's own sampler may divide the data itself, and every worker may well evaluate all of it."""
        sampler = self.batch_sampler
        is_ours = type(sampler) is BatchSampler and isinstance(sampler.sampler, SeededSampler | SequenceSampler)
        if is_ours and is_grad_enabled() and world().size > 1 and world().rank == 0:
            warn_user(UNDIVIDED)

    def _batches(self, skipped: int) -> Generator[tuple[randomness.Samples | None, Any]]:
        if self._streamed:
            yield from self._stream(skipped)
            return
        if knows_positions(self.batch_sampler):
            shares = self.batch_sampler.shares(self._epoch)
        else:
            shares = map(as_share, () if self.batch_sampler is None else self.batch_sampler)
        seed, epoch = randomness.state().seed, self._epoch
        jobs = (BatchRequest(share, seed, epoch) for share in itertools.islice(shares, skipped, None))
        if self._keeps_callers_modes():
            yield from (load_batch(self.dataset, self.collate_fn, self._shared, job) for job in jobs)
            return
        readers = self._take_readers()
        yield from readers.map(jobs, epoch)
        self._idle_readers = readers

    def _keeps_callers_modes(self) -> bool:
        """Then gradients can flow through the data set and `collate_fn`."""
        return not self._use_buffer_reader and not self.num_workers

    def _take_readers(self) -> Readers:
        """Two passes may be under way at once, and then each has its own."""
        readers, self._idle_readers = self._idle_readers, None
        users_code = self.dataset, self.collate_fn
        if readers and readers.count == self.num_workers and all(map(operator.is_, readers.users_code, users_code)):
            return readers
        load = partial(load_batch, self.dataset, self.collate_fn, self._shared)
        return Readers(load, self.num_workers, users_code, lambda job: job.share.indices, self._options)

    def _stream(self, skipped: int) -> Iterator[tuple[None, Any]]:
        info = WorkerInfo(self.dataset, randomness.state().seed) if self.num_workers else None
        keyless = partial(randomness.load_with_key, None)
        read = keyless if self._keeps_callers_modes() else partial(as_worker, info, keyless)
        if info is not None and self._options.worker_init_fn is not None:
            read(self._options.worker_init_fn, 0)
        samples = itertools.islice(read(iter, self.dataset), skipped * self.batch_size, None)
        least = self.batch_size if self.drop_last else 1
        while len(taken := read(list, itertools.islice(samples, self.batch_size))) >= least:
            yield None, as_tensors((self.collate_fn or collate)(taken))

    def _samples_in_a_batch(self) -> int:
        return getattr(self.batch_sampler, "global_batch_size", self.batch_size)

    def _seeded_sampler(self) -> Any:
        """The innermost whose order follows from its `seed`, if there is one."""
        kinds = SeededSampler | DistributedBatchSampler
        return [None, *(each for each in nested_samplers(self.batch_sampler) if isinstance(each, kinds))][-1]

    def state_dict(self) -> dict[str, int]:
        """The epoch, and how many of its batches have been handed out."""
        order = {"seed": getattr(self._seeded_sampler(), "seed", 0), "batch_size": self._samples_in_a_batch()}
        return {"epoch": self._epoch, "position": self._position, **order}

    def set_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """The next pass yields the rest of that epoch."""
        self._epoch = state_dict["epoch"]
        size = self._samples_in_a_batch()
        # A batch size for each worker gives other global batches on another number of workers.
        self._position, repeated = divmod(state_dict["position"] * state_dict.get("batch_size", size), size)
        if repeated:
            warn(f"the loader was saved with batches of {state_dict['batch_size']}, so {repeated} samples come again")
        self._resume_at = self._position
        set_epochs(self.batch_sampler, self._epoch)
        if (sampler := self._seeded_sampler()) is not None:
            sampler.seed = state_dict["seed"]
