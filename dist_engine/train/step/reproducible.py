"""The step of `train.reproducible`, whose bits do not depend on the number of workers."""

import math
from typing import NamedTuple

import numpy as np

from dist_engine.distributed.ordered_sum import OrderedSum
from dist_engine.train.step.batches import MicroBatch, Work
from dist_engine.train.step.outcome import Outcome, Votes, agree
from dist_engine.train.step.step import Step
from dist_engine_ops.core.arrays import Array


class MicroBatchResult(NamedTuple):
    first: int  # Its position in the global batch, by which results sort.
    samples: int
    loss_sum: float
    items: int
    buffer_gains: dict[int, Array]

    def is_finite(self) -> bool:
        return math.isfinite(self.loss_sum) and all(np.isfinite(gain).all() for gain in self.buffer_gains.values())


class ReproducibleStep(Step):
    """Gradients, losses and changes to buffers are all added up in the order of the micro-batches."""

    def compute_gradient(self, work: Work, votes: Votes) -> Outcome:
        size = self.task.config.train.micro_batch_size or work.samples
        total = OrderedSum(self.reducer)
        own = []
        for turn in range(-(-work.samples // (size * self.group.size))):
            if turn < len(work.micro_batches):
                own.append(self._result_of(work, work.micro_batches[turn]))
            total.add_round()
        results = sorted(result for results in self.group.all_gather_object(own) for result in results)
        for result in results:
            for index, gain in result.buffer_gains.items():
                tensor = self.buffers.tensors[index]
                tensor.set_value(tensor.array + gain * (result.samples / work.samples))
        items = sum(result.items for result in results)
        total.finish(1 / max(items, 1))
        finite = all(result.is_finite() for result in own)
        outcome = agree(self.group, 0.0, 0, votes, finite_loss=finite, finite_gradient=self.gradient_is_finite())
        return outcome._replace(loss_sum=sum(result.loss_sum for result in results), items=items)

    def _result_of(self, work: Work, micro_batch: MicroBatch) -> MicroBatchResult:
        with self.parallel.no_sync():
            loss_sum, items = self.backward(work, micro_batch, 1.0)
        return MicroBatchResult(micro_batch.first, len(micro_batch.y), loss_sum, items, self.buffers.roll_back())
