"""The global batch of each step, and which micro-batches of it a rank computes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from dist_engine.base.ranges import even_bounds
from dist_engine.io.prefetch import prefetched
from dist_engine.io.samplers import epoch_order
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


class Batches:
    """Everything here is a function of the seed and the step, so a resumed run needs only the step."""

    def __init__(self, task: Task, rank: int, workers: int) -> None:
        self.task = task
        self.rank = rank
        self.workers = workers
        train = task.config.train
        self.per_epoch = -(-len(task.data.train) // train.batch_size)
        limits = (train.max_steps, train.epochs and train.epochs * self.per_epoch)
        self.total = min(limit for limit in limits if limit)
        self._order = lru_cache(1)(lambda epoch: epoch_order(len(task.data.train), task.config.seed, epoch))

    def ranges(self, samples: int) -> list[tuple[int, int]]:
        train = self.task.config.train
        size = train.micro_batch_size or samples
        if train.reproducible:  # The same cuts for any number of workers, dealt out in turn.
            return [(start, min(start + size, samples)) for start in range(0, samples, size)][self.rank :: self.workers]
        first, stop = even_bounds(samples, self.workers)[self.rank : self.rank + 2]
        return [(start, min(start + size, stop)) for start in range(first, stop, size)]

    def work(self, step: int) -> Work:
        config, data = self.task.config, self.task.data
        epoch, number = divmod(step - 1, self.per_epoch)
        indices = self._order(epoch)[number * config.train.batch_size :][: config.train.batch_size]
        micro_batches = []
        for start, stop in self.ranges(len(indices)):
            draw = Draw(config.seed, epoch, step, range(start, stop))
            x, y = data.train.drawn(indices[start:stop], draw)
            if data.augment is not None:
                x = data.augment(x, draw.chances())
            micro_batches.append(MicroBatch(start, self.task.as_input(x), y))
        return Work(step, len(indices), micro_batches)

    def after(self, step: int) -> Iterator[Work]:
        x, _ = self.task.data.train.first_sample()
        elements = getattr(x, "size", PREFETCH_ELEMENTS) * self.task.config.train.batch_size // self.workers
        ahead = self.task.data.train.slow or elements >= PREFETCH_ELEMENTS
        return prefetched(self.work, range(step + 1, self.total + 1), int(ahead))
