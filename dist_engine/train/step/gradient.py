"""The gradient of the mean loss over the global batch."""

import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from dist_engine.base import progress
from dist_engine.base.messages import listed, warn
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.bucket_hooks import AnyHook, bfloat16_hook
from dist_engine.distributed.buckets import is_finite, store_sum
from dist_engine.distributed.buffers import Buffers
from dist_engine.distributed.data_parallel import DataParallel
from dist_engine.distributed.gathering import gathering_refused
from dist_engine.distributed.low_rank import DEFAULT_RANK, LowRank
from dist_engine.distributed.reducer import Reducer
from dist_engine.imperative import randomness
from dist_engine.imperative.core.tracer import tracer, tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine.train.config.schema import DistributedSection
from dist_engine.train.step.batches import MicroBatch, Work
from dist_engine.train.step.outcome import Ballot, Outcome, Votes
from dist_engine.train.sums import Sums, added
from dist_engine.train.task.model import uses_sync_batch_norm
from dist_engine.train.task.own_step import StepCall
from dist_engine.train.task.phases import PhasePlan, frozen
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.selected_rows import SelectedRows

WRITTEN_IN_FORWARD = (
    "the model's forward changes {names}, once for each worker and micro-batch that has samples, so the result depends "
    "on how the batch is divided. Change parameters in a callback's after_step."
)


def hook_for(options: DistributedSection) -> AnyHook | None:
    if options.wire == "low_rank":
        return LowRank(options.wire_rank or DEFAULT_RANK)
    return bfloat16_hook if options.wire == "bfloat16" else None


class GlobalGradient:
    """Owns the reducer until `close`, and combines the buffers."""

    def __init__(self, task: Task, group: Communicator) -> None:
        self.task, self.group = task, group
        self._owned = ExitStack()
        with frozen(task.phases[0].others(task.model)):
            self._take_reducer()
        for plan in task.phases[1:]:  # One by one, so that each phase has buckets of its own.
            with frozen(plan.others(task.model)):
                self.reducer.prepare()
        self.buffers = Buffers(task.model, group)
        self._watched = task.model.parameters() if group.size > 1 or task.config.train.micro_batch_size else []

    def _take_reducer(self) -> None:
        model = self.task.model
        options = self.task.config.distributed
        wrapped_by_user = any(map(Reducer.of, model.parameters()))
        # Overlap has buckets of another size, and the rounding of a gradient's norm follows the buckets.
        overlap = False if self.task.config.train.reproducible and not wrapped_by_user else options.overlap
        self.parallel = DataParallel(
            StepCall(model, self.task.config) if self.task.config.has_own_step else model,
            shard_optimizer=options.shard_optimizer,
            overlap=overlap,
            bucket_hook=hook_for(options),
        )
        (self.reducer,) = self.parallel.reducers
        if not wrapped_by_user:
            self._owned.callback(self.reducer.close)
        self._has_sync_batch_norm = uses_sync_batch_norm(model)
        self._owned.enter_context(self.reducer.summing(awaits_turn=self._has_sync_batch_norm))

    def close(self) -> None:
        self._owned.close()

    def compute(self, plan: PhasePlan, work: Work, votes: Votes) -> Outcome:
        """It is left in the parameters."""
        weight = 1 / work.samples
        divided = self.group.size > 1 or len(work.micro_batches) > 1
        loss_sum = items = 0.0
        finite = True
        changes = []
        values = []
        # A rank with no samples cannot know whether the others gather.
        self.reducer.awaits_turn = self._has_sync_batch_norm or work.samples < self.group.size
        at_once = self.reducer.is_small
        for micro_batch in work.micro_batches:
            if micro_batch is work.micro_batches[-1] and not at_once:
                loss, count, named = self.backward(plan, work, micro_batch, weight)
            else:
                with self.parallel.no_sync():
                    loss, count, named = self.backward(plan, work, micro_batch, weight)
            values.append(named)
            loss_sum += loss
            items += count
            finite = finite and math.isfinite(loss + count) and self.buffers.are_finite()
            if divided and self.buffers.any_registered:
                changes.append(self.buffers.take_changes(self.parallel.replica.latest_call, len(micro_batch.y)))
        if not work.micro_batches and not at_once:
            self.parallel.synchronize()
        ballot = Ballot(self.group, loss_sum, items, votes, finite, added(values))
        combines = divided and self.buffers.any_registered
        terms = [self.buffers.terms(changes, sum(part.samples for part in changes))] if combines else []
        self._sum_with(ballot, terms, at_once)
        if combines:
            self.buffers.combine(changes, *terms)
        outcome = ballot.outcome()
        if outcome.items != work.samples:  # The loss counts tokens, or ignores some samples.
            self._rescale(work.samples / (outcome.items or 1))
        return outcome

    def _sum_with(self, ballot: Ballot, terms: list[Array], at_once: bool) -> None:
        """A small model's gradients go with the ballot. A large one's have gone, and the ranks share the check."""
        if at_once:
            self.parallel.replica.follow()
            self.reducer.prepare()
            self.reducer.finish([ballot.message, *terms])
            ballot.mark_gradient(self.is_finite(whole=True))
        else:
            ballot.mark_gradient(self.is_finite())
            self.group.sum_together([ballot.message, *terms], "the step's outcome")

    def backward(
        self, plan: PhasePlan, work: Work, micro_batch: MicroBatch, weight: float
    ) -> tuple[float, float, Sums]:
        """Returns the sum of the losses, their count, and the other values of a step of the user's."""
        progress.advance()
        randomness.begin_samples(micro_batch.first, len(micro_batch.y), work.step)
        writes = [parameter.version.count for parameter in self._watched]
        collectives = self.group.collectives
        with gathering_refused(self.task.batch_division):
            with tracer_mode("bfloat16", tracer.bfloat16 or self.task.config.train.precision == "bfloat16"):
                output = self.parallel(micro_batch.x) if plan.step is None else self.parallel(micro_batch.x, plan)
            if writes != [parameter.version.count for parameter in self._watched]:
                self._name_written(writes)
            loss, count, values = self._loss_of(plan, output, micro_batch)
        # After a gather, a rank whose backward misses it must still meet the others, to be named.
        self.reducer.awaits_turn |= self.group.collectives != collectives
        del output  # Backward frees what it has used, unless it is held here.
        loss.backward(VarBase(np.array(weight, loss.dtype)))
        return loss.item(), count, values

    def _loss_of(self, plan: PhasePlan, output: Any, micro_batch: MicroBatch) -> tuple[VarBase, float, Sums]:
        if plan.step is None:
            return *self.task.objective.loss(output, micro_batch.y), {}
        loss, (values, _) = output
        _, count = values.pop("loss")
        return loss, count, values

    def _name_written(self, counts: list[int]) -> None:
        """Once: nothing is watched after it."""
        written = {id(each) for each, count in zip(self._watched, counts, strict=True) if each.version.count != count}
        names = [name for name, each in self.task.model.named_parameters() if id(each) in written]
        self._watched = []
        if self.group.rank == 0:
            warn(WRITTEN_IN_FORWARD.format(names=listed(names, 3)))

    def is_finite(self, whole: bool = False) -> bool:
        """Unless `whole`, each rank looks at its own range of each bucket."""
        parts = [
            shared.bucket.gradients[slice(None) if whole else slice(shared.ranges.start, shared.ranges.stop)]
            for shared in self.reducer.buckets
        ]
        held = [each.gradient for each in self.reducer.sparse if each.gradient is not None]
        parts += [gradient.values if isinstance(gradient, SelectedRows) else gradient for gradient in held]
        return all(map(is_finite, parts))

    def _rescale(self, factor: float) -> None:
        for shared in self.reducer.buckets:
            shared.bucket.gradients[shared.bucket.owned] *= factor
        for accumulator in self.reducer.sparse:
            store_sum(accumulator, [accumulator.gradient], factor)
