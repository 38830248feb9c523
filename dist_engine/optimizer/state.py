"""An optimizer's state, in flat arrays that match the part of each bucket that this worker owns."""

import weakref
from collections.abc import Sequence

import numpy as np

from dist_engine.base.ranges import overlap
from dist_engine.imperative.core.buckets import Bucket, Slot
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array


class FlatState:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._arrays: weakref.WeakKeyDictionary[Bucket, list[Array]] = weakref.WeakKeyDictionary()
        self._slots: dict[int, Slot] = {}

    def slot_of(self, parameter: VarBase) -> Slot:
        """The parameter's slot. If a reducer has moved it to another bucket, its state follows."""
        slot = parameter.slot
        known = self._slots.get(id(parameter))
        assert slot is not None
        if slot is not known:
            self._slots[id(parameter)] = slot
            if known is not None:
                self.write(parameter, [array[known.start : known.stop] for array in self._whole(known.bucket)])
        return slot

    def within(self, bucket: Bucket, place: slice) -> list[Array]:
        """Views for a part of the bucket that this worker owns."""
        owned = bucket.owned
        if bucket not in self._arrays:
            values = bucket.values[owned]
            self._arrays[bucket] = [np.zeros(len(values), values.dtype, like=values) for _ in self.names]
        return [array[place.start - owned.start : place.stop - owned.start] for array in self._arrays[bucket]]

    def views(self, parameter: VarBase) -> list[Array]:
        """In the shape of a parameter that is not sharded."""
        bucket, _, start, stop = self.slot_of(parameter)
        return [array.reshape(parameter.shape) for array in self.within(bucket, slice(start, stop))]

    def _whole(self, bucket: Bucket) -> list[Array]:
        """Copies that include the other workers' shards."""
        arrays = [np.empty_like(bucket.values) for _ in self.names]
        for array, own in zip(arrays, self.within(bucket, bucket.owned), strict=True):
            array[bucket.owned] = own
            if bucket.shard is not None:
                bucket.shard.complete(array)
        return arrays

    def read(self, parameters: Sequence[VarBase]) -> list[list[Array]]:
        slots = [self.slot_of(parameter) for parameter in parameters]
        whole = {bucket: self._whole(bucket) for bucket in dict.fromkeys(slot.bucket for slot in slots)}
        return [
            [array[slot.start : slot.stop].reshape(parameter.shape) for array in whole[slot.bucket]]
            for parameter, slot in zip(parameters, slots, strict=True)
        ]

    def write(self, parameter: VarBase, arrays: Sequence[Array]) -> None:
        bucket, _, start, stop = self.slot_of(parameter)
        place = overlap(start, stop, bucket.owned)
        if place.stop > place.start:
            for own, array in zip(self.within(bucket, place), arrays, strict=True):
                own[:] = array.reshape(-1)[place.start - start : place.stop - start]
