"""Collectives on tensors. Every rank must make the same calls in the same order."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from dist_engine.comm.job.world import world
from dist_engine.comm.rounds import Want, await_turn
from dist_engine.comm.transports.combining import ReduceOp
from dist_engine.distributed.gathering import gather_in_graph
from dist_engine.imperative.functions.conversion import as_float
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import staged, to_host

Item = TypeVar("Item")


@contextmanager
def overwritten(tensor: VarBase, name: str) -> Iterator[Array]:
    """The tensor's values as an array that a collective can change in place."""
    if not isinstance(tensor, VarBase):
        raise TypeError(f"{name} takes a tensor, not {type(tensor).__name__}")
    with staged(tensor.array) as array:
        yield array
    tensor.version.bump(name)


def checked(op: ReduceOp, array: Array) -> ReduceOp:
    if ReduceOp(op) is ReduceOp.AVG and array.dtype.kind not in "fc":
        raise TypeError(f"an average needs floats, not {array.dtype}")
    if ReduceOp(op) in (ReduceOp.MAX, ReduceOp.MIN) and array.dtype.kind == "c":
        raise TypeError(f"a maximum or minimum needs real numbers, not {array.dtype}")
    return ReduceOp(op)


def barrier() -> None:
    world().barrier()


def all_reduce(tensor: VarBase, op: ReduceOp = ReduceOp.SUM) -> None:
    with overwritten(tensor, "all_reduce") as array:
        world().all_reduce(array, checked(op, array))


def broadcast(tensor: VarBase, src: int) -> None:
    with overwritten(tensor, "broadcast") as array:
        world().broadcast(array, src)


def all_gather(tensor_list: list[VarBase], tensor: VarBase, *, differentiable: bool = False) -> None:
    """Fill `tensor_list` with each rank's tensor. Their shapes may differ.

    differentiable: backward gives `tensor` the sum of all ranks' gradients for it, and so is a collective too.
    """
    if differentiable:
        tensor_list[:] = gather_in_graph(tensor)
    else:
        tensor_list[:] = [VarBase(array) for array in world().all_gather_object(tensor.array)]


def all_gather_object(object_list: list[Any], obj: Any) -> None:
    object_list[:] = world().all_gather_object(obj)


def reduce_scatter(tensor: VarBase, tensor_list: Sequence[VarBase], op: ReduceOp = ReduceOp.SUM) -> None:
    """Rank k's `tensor` becomes the reduction of every rank's `tensor_list[k]`."""
    group = world()
    if len(tensor_list) != group.size or any(part.shape != tensor.shape for part in tensor_list):
        shapes = [part.shape for part in tensor_list]
        raise ValueError(f"reduce_scatter needs {group.size} tensors of shape {tensor.shape}, and got {shapes}")
    parts = np.array([to_host(part.array) for part in tensor_list], tensor.dtype)
    op = checked(op, parts)
    group.reduce_scatter(
        parts, [rank * tensor.size for rank in range(group.size + 1)], ReduceOp.SUM if op is ReduceOp.AVG else op
    )
    with overwritten(tensor, "reduce_scatter") as array:
        array[...] = parts[group.rank] / group.size if op is ReduceOp.AVG else parts[group.rank]


def global_mean(local_sum: VarBase | float, local_count: VarBase | float) -> VarBase:
    """The mean over all workers' items, on every worker.

    Its gradient, once DataParallel has averaged it, is that mean's. With no items anywhere it is 0.
    """
    group = world()
    local = as_float(local_sum)
    total, count = await_turn(group, Want.MEAN, float(local), float(local_count))
    scaled = local * (group.size / count if count else 0.0)
    # Nothing has saved this value for backward, so it can be replaced while the graph behind it stays.
    scaled.array = np.full_like(scaled.array, total / count if count else 0)
    return scaled


def lockstep(batches: Iterable[Item]) -> Iterator[Item | None]:
    """Yield this rank's batches, then None for as long as any other rank still has one."""
    remaining = ([batch] for batch in batches)
    while True:
        found = next(remaining, [])
        anyone = np.array([len(found)])
        world().all_reduce(anyone)
        if not anyone[0]:
            return
        yield found[0] if found else None
