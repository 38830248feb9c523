"""The reducer: void hooks on the leaves count each bucket down, and full buckets are reduced in a fixed order."""

import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Protocol, cast

from dist_engine.comm.communicator import Communicator
from dist_engine.comm.rounds import Want, await_turn
from dist_engine.distributed.bucket_hooks import AnyHook, BucketHook
from dist_engine.distributed.buckets import SharedBucket, compact, is_finite, store_sum
from dist_engine.distributed.overlap import Overlap
from dist_engine.imperative import randomness
from dist_engine.imperative.core.backward import observe_backward
from dist_engine.imperative.core.engine import BackwardPass
from dist_engine.imperative.core.graph import Accumulator
from dist_engine.imperative.core.hooks import HookHandle
from dist_engine.imperative.storage import plan_buckets
from dist_engine.nn.parameter import Parameter
from dist_engine.optimizer.agreement import reducers
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import GpuArray
from dist_engine_ops.core.selected_rows import SelectedRows

SMALL_BYTES = 2**20  # Of a model's gradients. Up to here, saving a round trip gains more than overlap.
OVERLAPPED_BUCKET_BYTES = 2**20  # Smaller than the usual, so that the link has work sooner.


class Follower(Protocol):
    """Keeps the rest of a wrapped model in step, around the reduction of its gradients."""

    def follow(self) -> None:
        """Before any pass, so it must not communicate."""

    def to_sum(self) -> list[Array]:
        """Arrays that are to be summed over the ranks, with the gradients if those are small."""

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
        overlap: bool | None,
        hook: AnyHook | None,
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
        self._unplanned: dict[str, Parameter] = {}
        self._names: set[str] = set()
        self.nbytes = 0  # Of the buckets.
        self.sparse_nbytes = 0  # Of all ranks' sparse gradients, in the latest pass.
        self.is_small = False  # Whether all goes in one message when the pass ends.
        self._void_hooks: list[HookHandle] = []
        self._overlap = Overlap(overlap, group.monitor)
        self._pass: BackwardPass | None = None
        self._launched = 0
        self._restore_hook: Callable[[], None] | None = None  # Until the pass has succeeded.
        observe_backward(self)

    def add(self, parameters: Mapping[str, Parameter]) -> None:
        """They get their buckets in `prepare`."""
        accumulators = [parameter.gradient_accumulator() for parameter in parameters.values()]
        self._accumulators += accumulators
        for name, parameter in parameters.items():
            unique = name
            while unique in self._names:  # It replaces another, whose state in a hook is not its own.
                unique += "'"
            self._names.add(unique)
            self._unplanned[unique] = parameter
        reducers.update(dict.fromkeys(accumulators, weakref.ref(self)))

    @classmethod
    def of(cls, parameter: Parameter | Accumulator) -> "Reducer | None":
        owner = reducers.get(parameter if isinstance(parameter, Accumulator) else parameter.gradient_accumulator())
        return None if owner is None else cast(Reducer | None, owner())

    @staticmethod
    def all() -> "set[Reducer]":
        """Those that have parameters."""
        return {cast(Reducer, reducer) for owner in reducers.values() if (reducer := owner())}

    def close(self) -> None:
        """Leave the parameters as if they had never had a reducer. It does not communicate."""
        for hook in self._void_hooks:
            hook.remove()
        for accumulator in self._accumulators:
            del reducers[accumulator]
        for bucket in self.buckets:
            bucket.release()
        self._overlap.close()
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
        if thawed := {name: each for name, each in self._unplanned.items() if not each.stop_gradient}:
            self._unplanned = {name: each for name, each in self._unplanned.items() if name not in thawed}
            self._plan(thawed)
        for bucket in self.buckets:
            bucket.reopen(self.average)

    def _plan(self, parameters: Mapping[str, Parameter]) -> None:
        names = {id(parameter): name for name, parameter in parameters.items()}
        self.sparse += [parameter.gradient_accumulator() for parameter in parameters.values() if parameter.sparse]
        dense = [parameter for parameter in parameters.values() if not parameter.sparse]
        for members in plan_buckets(dense, None if self.overlap is False else OVERLAPPED_BUCKET_BYTES):
            bucket = SharedBucket({names[id(member)]: member for member in members}, self.channel, self.sharded)
            self.buckets.append(bucket)
            for member in members:
                hook = partial(self._gradient_stored, bucket, member.gradient_accumulator())
                self._void_hooks.append(member.register_void_hook(hook))
        messages = [shared.bucket.message for shared in self.buckets]
        self.nbytes = sum(message.nbytes for message in messages)
        is_plain = self.hook is None and not self.sharded and not any(isinstance(each, GpuArray) for each in messages)
        self.is_small = is_plain and self.group.hosts > 1 and 0 < self.nbytes <= SMALL_BYTES

    @property
    def stateful_hook(self) -> BucketHook | None:
        return self.hook if isinstance(self.hook, BucketHook) else None

    def hook_backup(self) -> Callable[[], None]:
        """Returns a function that puts the hook's state back as it is now."""
        if (hook := self.stateful_hook) is None:
            return lambda: None
        return partial(setattr, hook, "state", dict(hook.state))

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
        if not self._pass.opaque_nodes_left and len(self._in_a_pass) == 1 and not self.is_small:
            while self._launched < len(self.buckets) and not self.buckets[self._launched].awaited:
                self._launch_next()

    def _launch_next(self) -> None:
        if self._launched == 0:
            self._await_turn()
            self._restore_hook = self.hook_backup()
        shared = self.buckets[self._launched]
        reduce = partial(shared.reduce, self.average, self.hook)
        self._launched += 1
        if self._launched < len(self.buckets):
            self._overlap.start(reduce, shared.bucket.message.nbytes)
        else:
            self._overlap.finish_with(reduce)

    def _await_turn(self, payload: Sequence[Array] = ()) -> None:
        if self.awaits_turn and self.group.size > 1:
            # A rank that has skipped its empty share has drawn no mask for it. Rank 0's share is never empty.
            state = randomness.state()
            own = state.masked_batches if self.group.rank == 0 else 0
            name = self.channel.channel or "gradients"
            state.masked_batches = int(await_turn(self.group, Want.GRADIENTS, own, payload=payload, name=name)[0])
        elif payload:
            self.channel.sum_together(payload, "gradients")

    def finish(self, also: Sequence[Array] = ()) -> None:
        """Reduce what is left. The arrays of `also` are summed too."""
        followers = self.followers if self.average else ()  # A caller that sums sees to the rest itself.
        try:
            if self.is_small:
                self._reduce_at_once([*also, *(array for follower in followers for array in follower.to_sum())])
            else:
                self._reduce_in_turn()
                if others := [*also, *(array for follower in followers for array in follower.to_sum())]:
                    self.group.sum_together(others, "buffers")
            if self.sparse:
                self._reduce_sparse()
            for follower in followers:
                follower.after_reduction(self._pass)
        finally:
            self.abandon()

    def _reduce_at_once(self, others: Sequence[Array]) -> None:
        for shared in self.buckets:
            shared.pack()
        self._await_turn([*(shared.bucket.message for shared in self.buckets), *others])
        for shared in self.buckets:
            if self.average:
                shared.bucket.gradients *= 1 / self.group.size
            shared.unpack()

    def _reduce_in_turn(self) -> None:
        if not self.buckets:
            self._await_turn()
        while self._launched < len(self.buckets):
            self._launch_next()
        # A caller that sums decides for itself. Otherwise a step that is not finite can only be skipped.
        if self.stateful_hook and (not self.average or all(is_finite(each.bucket.gradients) for each in self.buckets)):
            self._restore_hook = None

    def abandon(self) -> None:
        if self._restore_hook is not None:
            self._restore_hook()
            self._restore_hook = None
        self._pass = None
        self._launched = 0
        self._overlap.reset()
        self._in_a_pass.discard(self)

    def _reduce_sparse(self) -> None:
        gathered = self.channel.all_gather_object([compact(accumulator.gradient) for accumulator in self.sparse])
        rows = [part for parts in gathered for part in parts if part is not None]
        self.sparse_nbytes = sum((part.values if isinstance(part, SelectedRows) else part).nbytes for part in rows)
        for accumulator, parts in zip(self.sparse, zip(*gathered, strict=True), strict=True):
            store_sum(accumulator, parts, 1 / self.group.size if self.average else 1.0)
