"""One bucket of gradients on its way to the other workers and back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dist_engine.base.ranges import even_bounds, parts_of
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.transports.combining import ReduceOp
from dist_engine.distributed.bucket_hooks import AnyHook, BucketHook, GradientBucket
from dist_engine.imperative.core.graph import Accumulator, add_sparse
from dist_engine.imperative.storage import BLOCK, bucket_for
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import GpuArray, staged
from dist_engine_ops.core.selected_rows import SelectedRows


class RangePerRank:
    """A bucket divided among the ranks: the `Shard` that an optimizer sees."""

    def __init__(self, group: Communicator, size: int) -> None:
        self.group = group
        self.bounds = even_bounds(size, group.size, BLOCK)
        self.start, self.stop = self.bounds[group.rank : group.rank + 2]

    def complete(self, array: Array) -> None:
        with staged(array) as host:
            self.group.all_gather_ranges(host, self.bounds)

    def gather(self, value: Any) -> list[Any]:
        return self.group.all_gather_object(value)


class SharedBucket:
    def __init__(self, named: Mapping[str, VarBase], group: Communicator, sharded: bool) -> None:
        members = list(named.values())
        self.group = group
        self._shapes = {name: member.array.shape for name, member in named.items()}
        self.ranges = RangePerRank(group, sum(member.size for member in members))
        self.bucket = bucket_for(members, self.ranges if sharded else None)
        self.accumulators = [member.gradient_accumulator() for member in members]
        self.awaited: set[Accumulator] = set()
        self._scattered = False

    def release(self) -> None:
        """From now on an optimizer updates all of it on every rank."""
        self.bucket.shard = None
        self.bucket.owned = slice(0, len(self.bucket.values))

    def pack(self) -> None:
        """Flag the members that hold a gradient, and zero the space of those that do not."""
        self.bucket.used[:] = [accumulator.gradient is not None for accumulator in self.accumulators]
        for accumulator in self.accumulators:
            if isinstance(accumulator.gradient, SelectedRows):
                accumulator.assign(accumulator.gradient.to_dense())
            elif accumulator.gradient is None and accumulator.storage is not None:
                accumulator.storage.fill(0)

    def unpack(self) -> None:
        """A member that no rank used keeps None."""
        for accumulator, used in zip(self.accumulators, self.bucket.used.tolist(), strict=True):
            accumulator.assign(accumulator.storage if used else None)

    def reduce(self, average: bool, hook: AnyHook | None) -> None:
        self.pack()
        message = self.bucket.message
        if not isinstance(message, GpuArray):
            self._sum(message, average, hook)
        elif self.group.size > 1 or hook is not None:
            with staged(message) as host:
                self._sum(host, average, hook)
        self.unpack()

    def _sum(self, message: Array, average: bool, hook: AnyHook | None) -> None:
        bucket, group = self.bucket, self.group
        op = ReduceOp.AVG if average else ReduceOp.SUM
        if hook is None and bucket.shard is None:
            group.all_reduce(message, op)
            return
        gradients, used = np.split(message, [len(bucket.values)])
        group.all_reduce(used)
        if hook is None:
            group.reduce_scatter(gradients, self.ranges.bounds, op)
        elif isinstance(hook, BucketHook):
            if average and group.size > 1:
                gradients *= 1 / group.size  # First, so that the hook's state does not grow with the workers.
            hook.reduce(self._by_name(gradients, used), group)
        else:
            hook(gradients, group)
            if average:
                gradients[bucket.owned] *= 1 / group.size
        self._scattered = bucket.shard is not None

    def _by_name(self, gradients: Array, used: Array) -> GradientBucket:
        members = zip(
            self._shapes.items(), parts_of(gradients, map(math.prod, self._shapes.values())), used, strict=True
        )
        return GradientBucket(gradients, {name: part.reshape(shape) for (name, shape), part, flag in members if flag})

    def reopen(self, average: bool) -> None:
        """If gradients of which each rank holds a range are to be added to, make them reduce to the same again."""
        if self._scattered and any(accumulator.gradient is not None for accumulator in self.accumulators):
            gradients, owned = self.bucket.gradients, self.bucket.owned
            gradients[: owned.start] = gradients[owned.stop :] = 0
            gradients[owned] *= self.group.size if average else 1
        self._scattered = False


def is_finite(array: Array) -> bool:
    """A sum of squares finds NaN and infinity in one fast pass."""
    return math.isfinite(np.vdot(array, array)) or bool(np.isfinite(array).all())


def compact(gradient: Array | SelectedRows | None) -> Array | SelectedRows | None:
    return gradient.merged() if isinstance(gradient, SelectedRows) else gradient


def store_sum(accumulator: Accumulator, parts: Sequence[Array | SelectedRows | None], factor: float) -> None:
    """Set the gradient of a sparse parameter to `factor` times the sum of the parts, added in order."""
    total: Any = None
    for part in parts:
        if part is not None:
            total = part if total is None else add_sparse(total, part)
    if isinstance(total := compact(total), SelectedRows):
        accumulator.assign(SelectedRows(total.rows, total.values * factor, total.height))
    else:
        accumulator.assign(None if total is None else np.multiply(total, factor))
