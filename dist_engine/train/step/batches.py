"""The global batch of each step, and which micro-batches of it a rank computes."""

import itertools
import sys
from collections.abc import Generator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from dist_engine.io.prefetch import prefetched
from dist_engine.io.samplers import BatchPlan, Share
from dist_engine.io.workers import Readers
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.data.splits import Draw
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array

PREFETCH_ELEMENTS = 2**16  # Below this, handing a batch between threads costs more than making it.


class MicroBatch(NamedTuple):
    first: int  # Its position in the global batch.
    x: Any
    y: Array


class Work(NamedTuple):
    step: int  # Counted from 1.
    samples: int  # In the global batch.
    micro_batches: list[MicroBatch]


def total_steps(task: Task) -> int:
    options = task.config.train
    per_epoch = BatchPlan(len(task.data.train), options.batch_size, task.config.seed).per_epoch
    total = min(limit for limit in (options.max_steps, options.epochs and options.epochs * per_epoch) if limit)
    if total > sys.maxsize:
        raise task.document.error(("train",), f"a run may have {sys.maxsize:,} steps at most")
    return total


class Batches:
    """Everything here is a function of the seed and the step, so a resumed run needs only the step."""

    def __init__(self, task: Task, rank: int, workers: int) -> None:
        self.task, self.rank, self.workers = task, rank, workers
        options = task.config.train
        seed = None if task.data.train.shuffles_itself else task.config.seed
        self.plan = BatchPlan(len(task.data.train), options.batch_size, seed)
        self.total = total_steps(task)

    def epoch_of(self, step: int) -> int:
        """Counted from 1, as steps are."""
        return -(-step // self.plan.per_epoch)

    def _own_shares(self, batch: Share) -> list[Share]:
        options = self.task.config.train
        size = options.micro_batch_size or options.batch_size
        if options.reproducible:  # The same cuts for any number of workers, which take them in turn.
            return batch.split(size)[self.rank :: self.workers]
        return batch.of_rank(self.rank, self.workers).split(size)

    def work(self, step: int) -> Work:
        return self._as_inputs(self._read(step))

    def _as_inputs(self, work: Work) -> Work:
        """Apart from the reading, as a forked process cannot use the GPU."""
        if self.task.config.has_own_step:
            parts = [part._replace(x=StepBatch.of(part.x, part.y)) for part in work.micro_batches]
        else:
            parts = [part._replace(x=self.task.as_input(part.x)) for part in work.micro_batches]
        return work._replace(micro_batches=parts)

    def _own_rows(self, step: int) -> Array:
        epoch, number = divmod(step - 1, self.plan.per_epoch)
        draw = Draw(self.task.config.seed, epoch, step, range(0))
        shares = self._own_shares(self.plan.batch(epoch, number))
        return np.array([row for share in shares for row in self.task.data.train.rows_drawn(share.indices, draw)], int)

    def _read(self, step: int) -> Work:
        epoch, number = divmod(step - 1, self.plan.per_epoch)
        batch = self.plan.batch(epoch, number)
        return Work(step, len(batch.indices), [self._load(share, epoch, step) for share in self._own_shares(batch)])

    def without_data(self, step: int) -> Work:
        return Work(step, len(self.plan.batch(*divmod(step - 1, self.plan.per_epoch)).indices), [])

    def _load(self, share: Share, epoch: int, step: int) -> MicroBatch:
        data = self.task.data
        draw = Draw(self.task.config.seed, epoch, step, range(share.first, share.first + len(share.indices)))
        x, y = data.train.drawn(share.indices, draw)
        if data.augment is not None:
            x = data.augment(x, draw.chances())
        return MicroBatch(share.first, x, y)

    def after(self, step: int) -> Generator[Work]:
        split = self.task.data.train
        steps = range(step + 1, self.total + 1)
        processes = self.task.config.train.num_workers * split.takes_workers()
        if processes or split.users_code():
            return self._on_readers(Readers(self._read, processes, split.users_code(), self._own_rows), steps)
        x, _ = split.first_sample()
        size = x.size if isinstance(x, np.ndarray | StepBatch) else PREFETCH_ELEMENTS
        elements = size * self.task.config.train.batch_size // self.workers
        return prefetched(self.work, steps, int(split.slow or elements >= PREFETCH_ELEMENTS))

    def _on_readers(self, readers: Readers, steps: range) -> Generator[Work]:
        """Each epoch has new processes, which see what callbacks have changed in the Dataset."""
        for epoch, own_steps in itertools.groupby(steps, self.epoch_of):
            with closing(readers.map(own_steps, epoch)) as read:
                yield from map(self._as_inputs, read)
