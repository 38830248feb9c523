"""Keeping the workers' copies of a model alike, and saying how they differ when they are not."""

import zlib
from collections import Counter
from itertools import zip_longest

import numpy as np

from dist_engine.base.errors import RunError
from dist_engine.base.messages import name_ranks
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.collectives import overwritten
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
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


def require_same_parameters(layer: Layer, group: Communicator) -> None:
    """Replicas apply the same updates to the same bits, so any difference is a fault."""
    parameters = dict(layer.named_parameters())
    checksums = group.all_gather_object(
        [zlib.crc32(dense(to_host(parameter.array)).data) for parameter in parameters.values()]
    )
    for name, by_rank in zip(parameters, zip(*checksums, strict=True), strict=True):
        usual = Counter(by_rank).most_common(1)[0][0]
        if odd := [rank for rank, checksum in enumerate(by_rank) if checksum != usual]:
            raise RunError(
                f"the replicas disagree: {name} differs on {name_ranks(odd)} from rank {by_rank.index(usual)}. "
                "Look for code that changes a parameter outside the optimizer, unlike processors, or faulty memory."
            )


def average_buffers(layer: Layer, group: Communicator) -> None:
    """Each worker's BatchNorm has tracked its own shards. Buffers that are already alike keep their bits."""
    buffers = [buffer for buffer in layer.buffers() if buffer.persistable and buffer.dtype.kind == "f"]
    if not buffers or group.size == 1:
        return
    # In float64 the sum of equal float32 values is exact.
    total = np.concatenate([to_host(buffer.array).reshape(-1) for buffer in buffers], dtype=np.float64)
    if len(set(group.all_gather_object(zlib.crc32(total.data)))) == 1:
        return
    group.all_reduce(total)
    for buffer, values in zip(buffers, np.split(total, np.cumsum([each.size for each in buffers])), strict=False):
        buffer.set_value(values.reshape(buffer.shape) / group.size)
