"""Letters and notes between workers: one-way calls to the office of the receiver's node."""

import time
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import ray

from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports.base import Wait
from dist_engine.comm.transports.messages import Letter
from dist_engine_ops.core.arrays import Array

INLINE_BYTES = 2**16  # A larger array is put in the object store, and the letter only refers to it.


def fetch(references: list[Any], wait: Wait) -> list[Any]:
    values: list[Any] = []

    def poll(seconds: float) -> bool:
        try:
            values.extend(ray.get(references, timeout=seconds))
        except ray.exceptions.GetTimeoutError:
            return False
        except ray.exceptions.RayError as error:
            raise WorkerLostError(f"Ray could not reach another worker: {str(error).splitlines()[0]}") from None
        return True

    wait(lambda seconds: bool(seconds) and poll(seconds))  # Nothing comes back at once, and Ray is slow to say so.
    return values


def packed(array: Array | None) -> Any:
    if array is None or array.nbytes <= INLINE_BYTES:
        return array
    return ray.put(np.ascontiguousarray(array))


class RayPost:
    """`offices` has each rank's."""

    def __init__(self, offices: Sequence[Any], rank: int) -> None:
        self._offices, self._rank = offices, rank

    def send(self, label: Hashable, letters: Mapping[int, Letter]) -> None:
        distinct = {id(array): array for _, array in letters.values()}
        parcels = {key: packed(array) for key, array in distinct.items()}
        bags: dict[Any, dict[int, Any]] = {}
        for rank, (value, array) in letters.items():
            bags.setdefault(self._offices[rank], {})[rank] = value, parcels[id(array)]
        for office, bag in bags.items():
            office.deliver.remote(label, self._rank, bag)

    def receive(self, label: Hashable, senders: Sequence[int], wait: Wait) -> list[Letter]:
        (letters,) = fetch([self._offices[self._rank].collect.remote(label, list(senders), self._rank)], wait)
        stored = [parcel for _, parcel in letters if isinstance(parcel, ray.ObjectRef)]
        arrays = iter(fetch(stored, wait) if stored else ())
        return [(value, next(arrays) if isinstance(parcel, ray.ObjectRef) else parcel) for value, parcel in letters]


class RayBoard:
    def __init__(self, offices: Sequence[Any], rank: int) -> None:
        self._offices, self._rank = offices, rank
        self._asked: Any = None

    def send(self, rank: int, note: Any) -> None:
        self._offices[rank].pin.remote(rank, (self._rank, note))

    def receive(self, seconds: float) -> tuple[int, Any] | None:
        if self._asked is None:
            self._asked = self._offices[self._rank].next_note.remote(self._rank)
        if not ray.wait([self._asked], timeout=seconds)[0]:
            return None
        answered = self._asked
        self._asked = None
        try:
            received: tuple[int, Any] | None = ray.get(answered)
        except ray.exceptions.RayError:  # The launcher sees that too, and ends the job.
            time.sleep(seconds)
            return None
        return received
