"""Keeping the workers' copies of a model alike, and saying how they differ when they are not."""

import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest

import numpy as np

from dist_engine.base.errors import RunError
from dist_engine.base.messages import name_ranks
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.collectives import overwritten
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.nn.unregistered import buffer_names
from dist_engine_ops.core.arrays import dense
from dist_engine_ops.core.gpu import to_host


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


def first_unlike(tensors: Mapping[str, VarBase], group: Communicator) -> str | None:
    """Which of the tensors is not the same on all ranks, and where."""
    checksums = group.all_gather_object([zlib.crc32(dense(to_host(each.array)).data) for each in tensors.values()])
    for name, by_rank in zip(tensors, zip(*checksums, strict=True), strict=True):
        usual = Counter(by_rank).most_common(1)[0][0]
        if odd := [rank for rank, checksum in enumerate(by_rank) if checksum != usual]:
            return f"{name} differs on {name_ranks(odd)} from rank {by_rank.index(usual)}"
    return None


def require_same_parameters(layer: Layer, group: Communicator) -> None:
    """Replicas apply the same updates to the same bits, so any difference is a fault."""
    if unlike := first_unlike(dict(layer.named_parameters()), group):
        raise RunError(
            f"the replicas disagree: {unlike}. "
            "Look for code that changes a parameter outside the optimizer, unlike processors, or faulty memory."
        )


def average_buffers(layer: Layer, group: Communicator) -> None:
    """For what has changed them outside a step. Buffers that are already alike keep their bits."""
    if group.size == 1 or not any(map(buffer_names, layer.sublayers(include_self=True))):
        return
    saved = set(map(id, layer.state_dict().values()))
    buffers = [buffer for buffer in layer.buffers() if id(buffer) in saved and buffer.dtype.kind == "f"]
    arrays = [dense(to_host(buffer.array)) for buffer in buffers]
    found = group.all_gather_object([(array.shape, zlib.crc32(array.data)) for array in arrays])
    for buffer, array, by_rank in zip(buffers, arrays, zip(*found, strict=False), strict=False):
        shapes, checksums = map(set, zip(*by_rank, strict=True))
        if len(shapes) == 1 and len(checksums) > 1:
            group.all_reduce(total := array.astype(np.float64))
            buffer.set_value(total.reshape(buffer.shape) / group.size)
