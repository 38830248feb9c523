"""The reducer: void hooks on the leaves count each bucket down, and full buckets are reduced in a fixed order."""

import itertools
import weakref
from collections.abc import Iterator, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Protocol, cast

from dist_engine.comm.communicator import Communicator
from dist_engine.comm.rounds import Want, await_turn
from dist_engine.distributed.bucket_hooks import BucketHook
from dist_engine.distributed.buckets import SharedBucket, compact, store_sum
from dist_engine.imperative import randomness
from dist_engine.imperative.core.backward import observe_backward
from dist_engine.imperative.core.engine import BackwardPass
from dist_engine.imperative.core.graph import Accumulator
from dist_engine.imperative.core.hooks import HookHandle
from dist_engine.imperative.storage import plan_buckets
from dist_engine.nn.parameter import Parameter
from dist_engine.optimizer.agreement import reducers
from dist_engine_ops.core import timeline


class Follower(Protocol):
    """Keeps the rest of a wrapped model in step, around the reduction of its gradients."""

    def follow(self) -> None:
        """Before any pass, so it must not communicate."""

    def after_reduction(self, backward_pass: BackwardPass | None) -> None: ...


class Reducer:
    _numbers: ClassVar = itertools.count()
    _in_a_pass: ClassVar[set["Reducer"]] = set()

    def __init__(
        self,
        group: Communicator,
        channel: Communicator,
        *,
        sharded: bool,
        overlap: bool,
        hook: BucketHook | None,
    ) -> None:
        self.group = group
        self.channel = channel
        self.number = next(self._numbers)
        self.enabled = True
        self.average = self.awaits_turn = True
        self.outputs: weakref.WeakSet[Any] = weakref.WeakSet()  # Where the graph ends at the wrapped model's outputs.
        self.buckets: list[SharedBucket] = []
        self.sparse: list[Accumulator] = []
        self.followers: list[Follower] = []
        self.sharded, self.overlap, self.hook = sharded, overlap, hook
        self._accumulators: list[Accumulator] = []
        self._unplanned: list[Parameter] = []
        self._void_hooks: list[HookHandle] = []
        self._thread = ThreadPoolExecutor(1, "dist-engine overlap") if overlap else None
        self._pass: BackwardPass | None = None
        self._launched = 0
        self._running = list[Future[None]]()
        observe_backward(self)

    def add(self, parameters: Sequence[Parameter]) -> None:
        """They get their buckets in `prepare`."""
        accumulators = [parameter.gradient_accumulator() for parameter in parameters]
        self._accumulators += accumulators
        self._unplanned += parameters
        reducers.update(dict.fromkeys(accumulators, weakref.ref(self)))

    @classmethod
    def of(cls, parameter: Parameter | Accumulator) -> "Reducer | None":
        owner = reducers.get(parameter if isinstance(parameter, Accumulator) else parameter.gradient_accumulator())
        return None if owner is None else cast(Reducer | None, owner())

    def close(self) -> None:
        """Leave the parameters as if they had never had a reducer. It does not communicate."""
        for hook in self._void_hooks:
            hook.remove()
        for accumulator in self._accumulators:
            del reducers[accumulator]
        for bucket in self.buckets:
            bucket.release()
        if self._thread is not None:
            self._thread.shutdown(wait=False)
        self._accumulators.clear()  # With `outputs`, so that no later pass concerns it.
        self.outputs.clear()
        self.followers.clear()

    @contextmanager
    def summing(self, awaits_turn: bool) -> Iterator[None]:
        """Sum in place of averaging, for a caller that has weighted its losses.

        awaits_turn: False if the caller knows that no rank needs another round (see comm/rounds.py).
        """
        self.average = False
        self.awaits_turn = awaits_turn
        try:
            yield
        finally:
            self.average = self.awaits_turn = True

    @contextmanager
    def only(self, accumulators: Set[Accumulator]) -> Iterator[None]:
        """Leave out the buckets that hold none of these. Every trainable parameter must have its bucket already."""
        buckets, sparse = self.buckets, self.sparse
        self.buckets = [bucket for bucket in buckets if not accumulators.isdisjoint(bucket.accumulators)]
        self.sparse = [accumulator for accumulator in sparse if accumulator in accumulators]
        try:
            yield
        finally:
            self.buckets, self.sparse = buckets, sparse

    def prepare(self) -> None:
        """Give buckets to parameters that have become trainable. Frozen ones cost no memory and no traffic."""
        if thawed := [parameter for parameter in self._unplanned if not parameter.stop_gradient]:
            self._unplanned = [parameter for parameter in self._unplanned if parameter.stop_gradient]
            self.sparse += [parameter.gradient_accumulator() for parameter in thawed if parameter.sparse]
            for members in plan_buckets([parameter for parameter in thawed if not parameter.sparse]):
                self.buckets.append(bucket := SharedBucket(members, self.channel, self.sharded))
                for member in members:
                    hook = partial(self._gradient_stored, bucket, member.gradient_accumulator())
                    self._void_hooks.append(member.register_void_hook(hook))
        for bucket in self.buckets:
            bucket.reopen(self.average)

    def begin(self, backward_pass: BackwardPass) -> bool:
        for follower in self.followers:
            follower.follow()
        reached = backward_pass.dependencies
        if reached.keys().isdisjoint(self._accumulators) and reached.keys().isdisjoint(self.outputs):
            return False
        self.prepare()
        if self.enabled:
            self._pass = backward_pass
            self._in_a_pass.add(self)
            for bucket in self.buckets:
                # The dependency count already knows which parameters this pass leaves unused.
                bucket.awaited = {accumulator for accumulator in bucket.accumulators if accumulator in reached}
        return self.enabled

    def _gradient_stored(self, bucket: SharedBucket, accumulator: Accumulator) -> None:
        # A nested pass fires this hook too, while the outer one may have more to add.
        if self._pass is None or self._pass.dependencies.get(accumulator) != 0:
            return
        bucket.awaited.discard(accumulator)
        # Ranks fill a bucket at different points of their passes. Waiting for it is safe only if nothing else in the
        # pass can communicate or add gradients: no PyLayer, and no other reducer.
        if not self._pass.opaque_nodes_left and len(self._in_a_pass) == 1:
            while self._launched < len(self.buckets) and not self.buckets[self._launched].awaited:
                self._launch_next()

    def _launch_next(self) -> None:
        if self._launched == 0:
            self._await_turn()
        reduce = partial(self.buckets[self._launched].reduce, self.average, self.hook)
        self._launched += 1
        if self._thread is None:
            reduce()
        else:
            self._running.append(self._thread.submit(reduce))

    def _await_turn(self) -> None:
        if self.awaits_turn and self.group.size > 1:
            # A rank that has skipped its empty share has drawn no mask for it. Rank 0's share is never empty.
            state = randomness.state()
            own = state.masked_batches if self.group.rank == 0 else 0
            state.masked_batches = int(await_turn(self.group, Want.GRADIENTS, own)[0])

    def finish(self) -> None:
        try:
            if not self.buckets:
                self._await_turn()
            while self._launched < len(self.buckets):
                self._launch_next()
            for running in self._running:
                timeline.timed(timeline.WAITING, "waiting", running.result)
            if self.sparse:
                self._reduce_sparse()
            for follower in self.followers if self.average else ():  # A caller that sums sees to the rest itself.
                follower.after_reduction(self._pass)
        finally:
            self.abandon()

    def abandon(self) -> None:
        self._pass = None
        self._launched = 0
        self._running = []
        self._in_a_pass.discard(self)

    def _reduce_sparse(self) -> None:
        gathered = self.channel.all_gather_object([compact(accumulator.gradient) for accumulator in self.sparse])
        for accumulator, parts in zip(self.sparse, zip(*gathered, strict=True), strict=True):
            store_sum(accumulator, parts, 1 / self.group.size if self.average else 1.0)
