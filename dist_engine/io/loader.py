"""The DataLoader."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dist_engine.base.messages import warn
from dist_engine.imperative import randomness
from dist_engine.io.collation import as_tensors, collate, empty_batch
from dist_engine.io.datasets import IterableDataset, TensorDataset
from dist_engine.io.prefetch import prefetched
from dist_engine.io.samplers import DistributedBatchSampler, Share


def keyed_sample(dataset: Any, index: int, seed: int, epoch: int) -> Any:
    return randomness.load_with_key((seed, epoch, index), dataset.__getitem__, index)


class DataLoader:
    """Yields batches as tensors. Only a DistributedBatchSampler divides the data among workers.

    Other threads read `num_workers` batches ahead: at least one, unless `use_buffer_reader` is False.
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
    ) -> None:
        self._streamed = isinstance(dataset, IterableDataset)
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ValueError("with a batch_sampler, give batch_size, shuffle and drop_last to the sampler")
        if self._streamed and (shuffle or batch_sampler is not None):
            raise ValueError("an IterableDataset decides its own order, and takes no shuffle or batch_sampler")
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self._shared = isinstance(batch_sampler, DistributedBatchSampler)
        if batch_sampler is None and not self._streamed:
            seed = int(randomness.generator().integers(2**32)) if shuffle else 0
            batch_sampler = DistributedBatchSampler(dataset, batch_size, 1, 0, shuffle, drop_last, seed=seed)
        self.dataset, self.batch_sampler = dataset, batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self._ahead = num_workers or int(use_buffer_reader)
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
        if isinstance(sampler := self.batch_sampler, DistributedBatchSampler):
            self._epoch = sampler.epoch
            sampler.epoch = sampler.epoch + 1
        elif self._position and not self._resume_at:  # The last pass was left early.
            self._epoch += 1
        self._position = self._resume_at
        self._resume_at = 0
        opened = None
        try:
            for samples, batch in self._batches(self._position):
                self._position += 1
                if samples is not None:
                    randomness.open_batch(samples, opened)
                    opened = samples
                yield batch
            self._epoch = self._epoch + 1
            self._position = 0
        finally:
            randomness.close_batch(opened)

    __call__ = __iter__  # PaddlePaddle scripts write `for batch in loader():`.

    def _batches(self, skipped: int) -> Iterator[tuple[randomness.Samples | None, Any]]:
        if self._streamed:
            return self._stream(skipped)
        if isinstance(self.batch_sampler, DistributedBatchSampler):
            shares = self.batch_sampler.shares(self._epoch)
        else:
            shares = (Share(np.asarray(indices, int), 0) for indices in self.batch_sampler or ())
        return prefetched(partial(self._load, self._epoch), itertools.islice(shares, skipped, None), self._ahead)

    def _stream(self, skipped: int) -> Iterator[tuple[None, Any]]:
        samples = itertools.islice(self.dataset, skipped * self.batch_size, None)

        def take(_: int) -> list[Any]:
            return list(itertools.islice(samples, self.batch_size))

        for taken in prefetched(partial(randomness.load_with_key, None, take), itertools.count(), min(self._ahead, 1)):
            if len(taken) < (self.batch_size if self.drop_last else 1):
                return
            yield None, as_tensors((self.collate_fn or collate)(taken))

    def _load(self, epoch: int, share: Share) -> tuple[randomness.Samples | None, Any]:
        positions = randomness.Samples(share.first, len(share.indices)) if self._shared else None
        if type(self.dataset) is TensorDataset and self.collate_fn is None:
            return positions, as_tensors(self.dataset[share.indices])
        if not len(share.indices):
            return positions, empty_batch(lambda count: self._collated(epoch, [0] * count))
        return positions, self._collated(epoch, share.indices.tolist())

    def _collated(self, epoch: int, indices: list[int]) -> Any:
        seed = randomness.state().seed
        samples = [keyed_sample(self.dataset, index, seed, epoch) for index in indices]
        key = (seed, epoch, indices[0], len(indices))
        return as_tensors(randomness.load_with_key(key, self.collate_fn or collate, samples))

    def _samples_in_a_batch(self) -> int:
        return getattr(self.batch_sampler, "global_batch_size", self.batch_size)

    def state_dict(self) -> dict[str, int]:
        """The epoch, and how many of its batches have been handed out."""
        order = {"seed": getattr(self.batch_sampler, "seed", 0), "batch_size": self._samples_in_a_batch()}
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
        if isinstance(sampler := self.batch_sampler, DistributedBatchSampler):
            sampler.epoch = self._epoch
            sampler.seed = state_dict["seed"]
