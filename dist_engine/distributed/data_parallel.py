"""The wrapper that makes a model's gradients the average over all workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dist_engine.base.tree import tree_map
from dist_engine.comm.job.world import world
from dist_engine.distributed import replicas
from dist_engine.distributed.bucket_hooks import AnyHook, BucketHook
from dist_engine.distributed.environment import prepared_world
from dist_engine.distributed.low_rank import LowRank
from dist_engine.distributed.reducer import Reducer
from dist_engine.distributed.replica import Replica, without_reducer
from dist_engine.imperative.core.modes import is_grad_enabled
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.sync_batch_norm import number_layers


class DataParallel(Layer):
    """Copies rank 0's state to all workers, then averages gradients during each `backward()` that reaches the model.

    shard_optimizer: each worker receives, updates and keeps optimizer state for only its share of the parameters.
    overlap: reduce on a second thread while backward goes on. By default between hosts, where it is timed to pay.
    bucket_hook: replaces the allreduce of each bucket, as `de.distributed.bfloat16_hook` and `LowRank` do.
    find_unused_parameters: accepted for scripts written for PaddlePaddle. They are always found.
    """

    def __init__(
        self,
        layers: Layer,
        *,
        shard_optimizer: bool = False,
        overlap: bool | None = None,
        bucket_hook: AnyHook | None = None,
        find_unused_parameters: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(layers, Layer):
            raise TypeError(f"DataParallel wraps a Layer, not {type(layers).__name__}")
        self._layers = layers
        self.training = layers.training
        group = prepared_world()
        replicas.require_same_structure(layers, group)
        for owner in self._earlier_reducers():
            require_same_options(owner, shard_optimizer, overlap, bucket_hook)
        replicas.copy_first_rank(layers, group)
        number_layers(layers)
        self._bucket_hook = bucket_hook
        self.reducers = self._earlier_reducers()
        if (free := without_reducer(layers)) or not self.reducers:
            check_hook(bucket_hook, layers, shard_optimizer)
            if overlap is None and group.hosts == 1:
                overlap = False  # There an allreduce is work for the same cores as backward.
            channel = group.new_channel("gradient channel")
            self.reducers.append(Reducer(group, channel, sharded=shard_optimizer, overlap=overlap, hook=bucket_hook))
            self.reducers[-1].add(free)
            self.reducers[-1].prepare()
        self.replica = Replica(layers, self.reducers[-1])

    def _earlier_reducers(self) -> list[Reducer]:
        """A parameter has one reducer. One that an earlier wrapper holds is still reduced by that wrapper's."""
        owners = {owner for parameter in self._layers.parameters() if (owner := Reducer.of(parameter))}
        return sorted(owners, key=lambda owner: owner.number)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("reducers", "replica")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One rank alone may make a copy, so it gets no channel, and takes up its parameters at its first backward."""
        vars(self).update(state)
        own = Reducer(world(), world(), sharded=False, overlap=False, hook=self._bucket_hook)
        self.reducers = self._earlier_reducers() or [own]
        self.replica = Replica(self._layers, self.reducers[-1])

    def _child_path(self, prefix: str, name: str) -> str:
        return prefix  # Names stay those of the wrapped layer.

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        output = self.replica.call(inputs, keywords)
        return tree_map(self._marked, output, is_leaf=is_users_container) if is_grad_enabled() else output

    def _marked(self, output: Any) -> Any:
        """Note the outputs, so that a backward through them synchronises even if this rank has used no parameter."""
        if not isinstance(output, VarBase) or output.dtype.kind not in "fc":
            return output
        if output.stop_gradient and any(reducer.buckets or reducer.sparse for reducer in self.reducers):
            output = output.detach()
            output.stop_gradient = False
        if edge := output.edge():
            for reducer in self.reducers:
                reducer.outputs.add(edge.target)
        return output

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """A backward inside keeps its gradients local. The next one outside, or `synchronize`, averages the total."""
        previous = [reducer.enabled for reducer in self.reducers]
        try:
            for reducer in self.reducers:
                reducer.enabled = False
            yield
        finally:
            for reducer, enabled in zip(self.reducers, previous, strict=True):
                reducer.enabled = enabled

    def synchronize(self) -> None:
        """Average the gradients held now. A rank with no samples calls this in place of forward and backward."""
        self.replica.follow()
        for reducer in self.reducers:
            reducer.prepare()
            reducer.finish()


def require_same_options(owner: Reducer, sharded: bool, overlap: bool | None, hook: AnyHook | None) -> None:
    """Options that are left at their defaults ask for nothing."""
    conflicts = {
        "shard_optimizer": sharded and not owner.sharded,
        "overlap": overlap is not None and overlap != (owner.overlap is not False),
        "bucket_hook": hook not in (None, owner.hook),
    }
    if names := [name for name, conflict in conflicts.items() if conflict]:
        raise ValueError(
            f"an earlier DataParallel already reduces this model's gradients, so {' and '.join(names)} would have no "
            "effect. Give it to the first wrapper."
        )


def check_hook(hook: AnyHook | None, model: Layer, sharded: bool) -> None:
    if isinstance(hook, type) or not (hook is None or callable(hook) or isinstance(hook, BucketHook)):
        raise TypeError(f"bucket_hook takes a function, or an object such as de.distributed.LowRank(8), not {hook!r}")
    # Its state goes by the parameters' names, which two models may share.
    if isinstance(hook, BucketHook) and any(reducer.hook is hook for reducer in Reducer.all()):
        raise ValueError(f"this {type(hook).__name__} already serves another DataParallel. Give each one of its own.")
    if isinstance(hook, LowRank):
        hook.check_use(model, sharded)


def is_users_container(value: Any) -> bool:
    """A container of another class is passed on as it is, since it may not survive being rebuilt."""
    return type(value) not in (list, tuple, dict)
