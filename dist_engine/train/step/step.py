"""Computing one step's gradient of the mean loss over the global batch, in the ordinary and the reproducible way."""

import math
from typing import NamedTuple

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.bucket_hooks import bfloat16_hook
from dist_engine.distributed.buckets import store_sum
from dist_engine.distributed.data_parallel import DataParallel
from dist_engine.distributed.ordered_sum import OrderedSum
from dist_engine.imperative import randomness
from dist_engine.imperative.varbase import VarBase
from dist_engine.train.step.batches import MicroBatch, Work
from dist_engine.train.task.task import Task, uses_sync_batch_norm
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.selected_rows import SelectedRows


class Outcome(NamedTuple):
    loss_sum: float
    items: int
    bad_ranks: list[int]  # Those whose loss or running statistics are not finite.
    finite_gradient: bool
    votes: list[bool]  # For each of the caller's flags, whether any rank raised it.


class Buffers:
    """The model's float buffers as they were when the step began."""

    def __init__(self, task: Task) -> None:
        self.tensors = [buffer for buffer in task.model.buffers() if buffer.persistable and buffer.dtype.kind == "f"]
        self.saved = [tensor.numpy() for tensor in self.tensors]
        self._versions = [tensor.inplace_version for tensor in self.tensors]

    def changed(self) -> list[int]:
        return [index for index, tensor in enumerate(self.tensors) if tensor.inplace_version != self._versions[index]]

    def remember(self) -> None:
        for index in self.changed():
            self.saved[index], self._versions[index] = self.tensors[index].numpy(), self.tensors[index].inplace_version

    def are_finite(self) -> bool:
        return all(np.isfinite(self.tensors[index].array).all() for index in self.changed())

    def undo(self) -> dict[int, Array]:
        """Go back, and return what each buffer had gained."""
        gains = {index: self.tensors[index].array - self.saved[index] for index in self.changed()}
        for index in gains:
            self.tensors[index].set_value(self.saved[index])
            self._versions[index] = self.tensors[index].inplace_version
        return gains


class Gradients:
    def __init__(self, task: Task, group: Communicator) -> None:
        self.task = task
        self.group = group
        options = task.config.distributed
        hook = bfloat16_hook if options.wire == "bfloat16" else None
        self.parallel = DataParallel(
            task.model, shard_optimizer=options.shard_optimizer, overlap=options.overlap, bucket_hook=hook
        )
        (self.reducer,) = self.parallel._reducers
        self.reducer.average = False
        self.reducer.awaits_turn = uses_sync_batch_norm(task.model)
        self.buffers = Buffers(task)

    def compute(self, work: Work, flags: list[bool]) -> Outcome:
        """Leave the gradient in the parameters. Every rank gets the same outcome."""
        self.buffers.remember()
        loss_sum, items = 0.0, 0
        for micro_batch in work.micro_batches[:-1]:
            with self.parallel.no_sync():
                loss, count = self._backward(work, micro_batch, 1 / work.samples)
            loss_sum = loss_sum + loss
            items = items + count
        if work.micro_batches:
            loss, count = self._backward(work, work.micro_batches[-1], 1 / work.samples)
            loss_sum = loss_sum + loss
            items = items + count
        else:
            self.parallel.synchronize()
        outcome = self._agree(loss_sum, items, math.isfinite(loss_sum) and self.buffers.are_finite(), flags)
        if outcome.items != work.samples:  # The loss counts tokens, or ignores some samples.
            self._rescale(work.samples / max(outcome.items, 1))
        return outcome

    def _backward(self, work: Work, micro_batch: MicroBatch, weight: float) -> tuple[float, int]:
        randomness.begin_samples(randomness.Samples(micro_batch.first, len(micro_batch.y)), work.step)
        loss, count = self.task.objective.loss(self.parallel(micro_batch.x), micro_batch.y)
        loss.backward(VarBase(np.array(weight, loss.dtype)))
        return loss.item(), count

    def _agree(self, loss_sum: float, items: int, healthy: bool, flags: list[bool]) -> Outcome:
        """One small collective carries everything that the ranks decide on together."""
        message = np.zeros(3 + len(flags) + self.group.size)
        message[: 3 + len(flags)] = loss_sum, items, not self._gradient_is_finite(), *flags
        message[self.group.rank - self.group.size] = not healthy
        self.group.all_reduce(message)
        loss_sum, total, non_finite, *others = message.tolist()
        bad_ranks = [rank for rank, bad in enumerate(others[len(flags) :]) if bad]
        return Outcome(loss_sum, int(total), bad_ranks, not non_finite, [vote > 0 for vote in others[: len(flags)]])

    def _gradient_is_finite(self) -> bool:
        """Each rank looks at its own range of each bucket. A sum of squares finds NaN and infinity in one fast pass."""
        parts = [shared.bucket.gradients[shared.ranges.start : shared.ranges.stop] for shared in self.reducer.buckets]
        held = [each.gradient for each in self.reducer.sparse if each.gradient is not None]
        parts += [gradient.values if isinstance(gradient, SelectedRows) else gradient for gradient in held]
        return all(math.isfinite(np.vdot(part, part)) or np.isfinite(part).all() for part in parts)

    def _rescale(self, factor: float) -> None:
        for shared in self.reducer.buckets:
            shared.bucket.gradients[shared.bucket.owned] *= factor
        for accumulator in self.reducer.sparse:
            store_sum(accumulator, [accumulator.gradient], factor)


class ReproducibleGradients(Gradients):
    """Gradients, losses and changes to buffers are all added up in the order of the micro-batches."""

    def compute(self, work: Work, flags: list[bool]) -> Outcome:
        self.buffers.remember()
        size = self.task.config.train.micro_batch_size or work.samples
        total = OrderedSum(self.reducer)
        own = []
        for turn in range(-(-work.samples // (size * self.group.size))):
            if turn < len(work.micro_batches):
                micro_batch = work.micro_batches[turn]
                with self.parallel.no_sync():
                    loss, count = self._backward(work, micro_batch, 1.0)
                own.append((micro_batch.first, len(micro_batch.y), loss, count, self.buffers.undo()))
            total.add_round()
        reports = sorted(report for reports in self.group.all_gather_object(own) for report in reports)
        for _, samples, _, _, gains in reports:
            for index, gain in gains.items():
                tensor = self.buffers.tensors[index]
                tensor.set_value(tensor.array + gain * (samples / work.samples))
        loss_sum, items = sum(report[2] for report in reports), sum(report[3] for report in reports)
        total.finish(1 / max(items, 1))
        healthy = all(
            math.isfinite(loss) and all(np.isfinite(gain).all() for gain in gains.values())
            for _, _, loss, _, gains in own
        )
        return self._agree(0.0, 0, healthy, flags)._replace(loss_sum=loss_sum, items=items)
