"""Keeping the workers' copies of a model alike, and saying how they differ when they are not."""

import functools
import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest

import numpy as np

from dist_engine.base.errors import RunError
from dist_engine.base.messages import name_ranks, warn
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.collectives import overwritten
from dist_engine.distributed.processors import unlike_arithmetic
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.unregistered import buffer_names
from dist_engine_ops.core.arrays import Array, dense
from dist_engine_ops.core.gpu import staged, to_host

LEAST_SCALE = 0.01  # A parameter that passes through zero keeps the rounding errors of its earlier values.


def named_state(layer: Layer) -> dict[str, VarBase]:
    return {**dict(layer.named_parameters()), **dict(layer.named_buffers())}


def require_same_structure(layer: Layer, group: Communicator) -> None:
    entries = [
        f"{name} as {'constant' if tensor.stop_gradient else 'trainable'} {tensor.dtype}{tensor.shape}"
        for name, tensor in named_state(layer).items()
    ]
    if len(set(group.all_gather_object(zlib.crc32(repr(entries).encode())))) == 1:
        return
    everyone = group.all_gather_object(entries)
    for rank, theirs in enumerate(everyone):
        for first, other in zip_longest(everyone[0], theirs, fillvalue="nothing more"):
            if first != other:
                raise ValueError(f"the workers hold different models: rank 0 has {first} where rank {rank} has {other}")


def copy_first_rank(layer: Layer, group: Communicator) -> None:
    for tensor in named_state(layer).values():
        with overwritten(tensor, "DataParallel") as array:
            group.broadcast(array)


def find_unlike(tensors: Mapping[str, VarBase], group: Communicator) -> dict[str, str]:
    """The tensors that are not the same on all ranks, each with a sentence that says where."""
    unlike = {}
    checksums = group.all_gather_object([zlib.crc32(dense(to_host(each.array)).data) for each in tensors.values()])
    for name, by_rank in zip(tensors, zip(*checksums, strict=True), strict=True):
        usual = Counter(by_rank).most_common(1)[0][0]
        if odd := [rank for rank, checksum in enumerate(by_rank) if checksum != usual]:
            unlike[name] = f"{name} differs on {name_ranks(odd)} from rank {by_rank.index(usual)}"
    return unlike


def is_rounding_of(values: Array, reference: Array) -> bool:
    """Whether they agree in the first half of the digits, measured by the largest finite element."""
    if values.dtype.kind != "f":
        return np.array_equal(values, reference)
    largest = np.abs(reference).max(initial=LEAST_SCALE, where=np.isfinite(reference))
    return np.allclose(values, reference, rtol=0, atol=np.finfo(values.dtype).eps ** 0.5 * largest, equal_nan=True)


def take_first_ranks(tensor: VarBase, group: Communicator) -> bool:
    """Copy rank 0's values if every rank's are the same but for rounding, and say whether they were."""
    with staged(tensor.array) as own:
        group.broadcast(first := own.copy())
        if near := all(group.all_gather_object(is_rounding_of(own, first))):
            own[...] = first  # Too small a change to count as a write, which would spoil a retained graph.
    return near


def reconcile(tensors: Mapping[str, VarBase], group: Communicator) -> str | None:
    """Says which tensor is not the same on all ranks, and where, unless unlike processors explain it.

    The engine's own updates round alike everywhere. A user's schedule, clipping or optimizer need not.
    """
    if not (unlike := find_unlike(tensors, group)):
        return None
    first = next(iter(unlike.values()))
    if (cause := unlike_arithmetic(group)) is None:
        return first
    for name, where in unlike.items():
        if not take_first_ranks(tensors[name], group):
            return where
    if group.rank == 0:
        note_rounding(cause)
    return None


@functools.cache
def note_rounding(cause: str) -> None:
    warn(
        f"{cause}, and your code rounds the parameters differently there. "
        "All workers take rank 0's whenever they are compared."
    )


def require_same_parameters(layer: Layer, group: Communicator) -> None:
    """Replicas apply the same updates to the same bits, so a difference is a fault."""
    if unlike := reconcile(dict(layer.named_parameters()), group):
        raise RunError(
            f"the replicas disagree: {unlike}. "
            "Look for code that changes a parameter outside the optimizer, or faulty memory."
        )


def average_buffers(layer: Layer, group: Communicator) -> None:
    """For what has changed them outside a step. Buffers that are already alike keep their bits."""
    if group.size == 1 or not any(map(buffer_names, layer.sublayers(include_self=True))):
        return
    saved = set(map(id, layer.state_dict().values()))
    buffers = [buffer for buffer in layer.buffers() if id(buffer) in saved and buffer.dtype.kind in "fc"]
    arrays = [dense(to_host(buffer.array)) for buffer in buffers]
    found = group.all_gather_object([(array.shape, zlib.crc32(array.data)) for array in arrays])
    for buffer, array, by_rank in zip(buffers, arrays, zip(*found, strict=False), strict=False):
        shapes, checksums = map(set, zip(*by_rank, strict=True))
        if len(shapes) == 1 and len(checksums) > 1:
            group.all_reduce(total := array.astype(np.promote_types(array.dtype, np.float64)))
            buffer.set_value(total.reshape(buffer.shape) / group.size)
