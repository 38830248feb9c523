"""Flat storage: parameters and their gradients are views of a few large buffers.

The optimizer updates a bucket in one pass and the reducer sums it in one collective. Both lay it out by the same
plan, so whichever comes second normally finds it in place.
"""

from collections.abc import Sequence

from dist_engine.base.libc import keep_freed_memory
from dist_engine.imperative.core import aliases
from dist_engine.imperative.core.buckets import Bucket, Shard, Slot
from dist_engine.imperative.core.dtypes import DType
from dist_engine.imperative.core.place import Place
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.gpu import ARRAYS

BUCKET_BYTES = 4 * 2**20
BLOCK = 1024  # Shards begin at multiples of this many elements, and norms are summed in such blocks.


def plan_buckets(parameters: Sequence[VarBase], nbytes: int | None = None) -> list[list[VarBase]]:
    """Group by dtype and place, in reverse declaration order: about the order in which gradients become ready."""
    groups: list[list[VarBase]] = []
    filling: dict[tuple[DType, Place], tuple[list[VarBase], int]] = {}
    for parameter in reversed(parameters):
        if getattr(parameter, "sparse", False):
            groups.append([parameter])  # Alone, its dense gradient's memory is never touched or sent.
            continue
        kind = parameter.dtype, parameter.place
        group, size = filling.get(kind, ([], 0))
        if not group or size >= (nbytes or BUCKET_BYTES):
            group = []
            size = 0
            groups.append(group)
        group.append(parameter)
        filling[kind] = group, size + parameter.array.nbytes
    return groups


def bucket_for(members: Sequence[VarBase], shard: Shard | None = None) -> Bucket:
    """The bucket that holds exactly `members`, in order. They move into a new one unless they are there already."""
    first = members[0].slot
    if first is not None and first.bucket.shard is shard and len(first.bucket.used) == len(members):
        places = [member.slot and member.slot[:2] for member in members]
        if places == [(first.bucket, index) for index in range(len(members))]:
            return first.bucket
    keep_freed_memory()
    bucket = Bucket(sum(member.size for member in members), len(members), members[0].array, shard)
    start = 0
    for index, member in enumerate(members):
        move_into(member, Slot(bucket, index, start, start + member.size))
        start += member.size
    return bucket


def move_into(parameter: VarBase, slot: Slot) -> None:
    aliases.require_movable(parameter, "into flat storage")
    values = slot.bucket.values[slot.start : slot.stop].reshape(parameter.shape)
    values[...] = parameter.array
    aliases.follow(parameter.version, parameter.array, values)
    parameter.array = values
    take_slot(parameter, slot)


def take_slot(parameter: VarBase, slot: Slot) -> None:
    """For a parameter whose values are there already. Its gradient moves in."""
    parameter.slot = slot
    accumulator = parameter.gradient_accumulator()
    accumulator.storage = slot.bucket.gradients[slot.start : slot.stop].reshape(parameter.shape)
    if isinstance(accumulator.gradient, ARRAYS):
        aliases.follow(accumulator.version, accumulator.gradient, accumulator.storage)
    accumulator.assign(accumulator.gradient)


def ensure_flat(parameters: Sequence[VarBase]) -> None:
    """Give a slot to each parameter that has none. Those that have one stay, as a reducer may rely on it."""
    for parameter in parameters:
        if parameter.slot is None and parameter.version.aliases and must_stay(parameter):
            bucket = Bucket(parameter.size, 1, parameter.array, None, adopt=True)
            take_slot(parameter, Slot(bucket, 0, 0, parameter.array.size))
    for members in plan_buckets([parameter for parameter in parameters if parameter.slot is None]):
        bucket_for(members)


def must_stay(parameter: VarBase) -> bool:
    """Whether its present memory is to be its bucket, as an alias could not follow it or is trained as well."""
    found = aliases.aliases_in(parameter.array, parameter.version, parameter)
    held = any(layout is None or (alias.is_leaf and alias.requires_grad) for alias, layout in found)
    return held and bool(parameter.array.flags.carray)
