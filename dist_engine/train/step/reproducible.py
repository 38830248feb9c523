"""The gradient of `train.reproducible`, whose bits do not depend on the number of workers."""

import math
from typing import NamedTuple

from dist_engine.base.errors import InputError
from dist_engine.base.messages import warn
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.buffers import Changes
from dist_engine.distributed.ordered_sum import OrderedSum
from dist_engine.distributed.processors import unlike_arithmetic
from dist_engine.train.step.batches import MicroBatch, Work
from dist_engine.train.step.gradient import GlobalGradient
from dist_engine.train.step.outcome import Ballot, Outcome, Votes
from dist_engine.train.sums import Sums, added
from dist_engine.train.task.phases import PhasePlan
from dist_engine.train.task.task import Task


class MicroBatchResult(NamedTuple):
    first: int  # Its position in the global batch, by which results sort.
    loss_sum: float
    items: float
    finite: bool
    changes: Changes
    values: Sums


class OrderedGradient(GlobalGradient):
    """Gradients, losses and changes to buffers are all added up in the order of the micro-batches."""

    def __init__(self, task: Task, group: Communicator) -> None:
        super().__init__(task, group)
        if (hook := self.reducer.stateful_hook) is not None:
            self.close()
            raise InputError(
                f"train.reproducible needs exact gradients, and the model is wrapped with {type(hook).__name__}"
            )
        if group.size > 1 and (cause := unlike_arithmetic(group)) and group.rank == 0:
            warn(f"train.reproducible gives identical bits only on like hosts, and {cause}")

    def compute(self, plan: PhasePlan, work: Work, votes: Votes) -> Outcome:
        size = self.task.config.train.micro_batch_size or work.samples
        total = OrderedSum(self.reducer)
        own = []
        for turn in range(-(-work.samples // (size * self.group.size))):
            if turn < len(work.micro_batches):
                own.append(self._result_of(plan, work, work.micro_batches[turn]))
            total.add_round()
        results = sorted(result for results in self.group.all_gather_object(own) for result in results)
        self.buffers.apply([result.changes for result in results])
        items = sum(result.items for result in results)
        total.finish(1 / (items or 1))
        ballot = Ballot(self.group, 0.0, 0, votes, all(result.finite for result in own), {})
        ballot.mark_gradient(self.is_finite())
        self.group.all_reduce(ballot.message)
        values = added(result.values for result in results)
        return ballot.outcome()._replace(
            loss_sum=sum(result.loss_sum for result in results), items=items, values=values
        )

    def _result_of(self, plan: PhasePlan, work: Work, micro_batch: MicroBatch) -> MicroBatchResult:
        with self.parallel.no_sync():
            loss_sum, items, values = self.backward(plan, work, micro_batch, 1.0)
        finite = math.isfinite(loss_sum + items) and self.buffers.are_finite()
        changes = self.buffers.take_changes(self.parallel.replica.latest_call, len(micro_batch.y), with_statistics=True)
        return MicroBatchResult(micro_batch.first, loss_sum, items, finite, changes, values)
