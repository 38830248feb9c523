"""An optimizer's state, in flat arrays laid out like the parameters' buckets."""

import weakref
from collections.abc import Sequence

import numpy as np

from dist_engine.imperative.storage import Bucket, Slot
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.arrays import Array


class FlatState:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._arrays: weakref.WeakKeyDictionary[Bucket, list[Array]] = weakref.WeakKeyDictionary()
        self._slots: dict[int, Slot] = {}

    def slot_of(self, parameter: VarBase) -> Slot:
        """The parameter's slot. If a reducer has moved it to another bucket, its state follows."""
        slot, known = parameter.slot, self._slots.get(id(parameter))
        assert slot is not None
        if slot is not known:
            self._slots[id(parameter)] = slot
            if known is not None:
                for new, old in zip(self.of_slot(slot), self.of_slot(known), strict=True):
                    new[:] = old
        return slot

    def between(self, bucket: Bucket, start: int, stop: int) -> list[Array]:
        if bucket not in self._arrays:
            self._arrays[bucket] = [np.zeros(bucket.values.size, bucket.values.dtype) for _ in self.names]
        return [array[start:stop] for array in self._arrays[bucket]]

    def of_slot(self, slot: Slot) -> list[Array]:
        return self.between(slot.bucket, slot.start, slot.stop)

    def of(self, parameter: VarBase) -> list[Array]:
        """Views in the parameter's shape."""
        return [array.reshape(parameter.shape) for array in self.of_slot(self.slot_of(parameter))]
