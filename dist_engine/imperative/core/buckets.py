"""Buffers that many variables share, and a variable's place in one. `storage` lays them out."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from dist_engine_ops.core.arrays import Array


class Shard(Protocol):
    """The range of a bucket that this worker updates when the optimizer is sharded."""

    start: int
    stop: int

    def complete(self, array: Array) -> None:
        """Fill the other workers' ranges of an array of the bucket's size with their values."""

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value."""


class Bucket:
    """It does not refer to its parameters, so a dropped model is freed without the cycle collector."""

    def __init__(self, size: int, members: int, model: Array, shard: Shard | None, adopt: bool = False) -> None:
        """It has the dtype and the place of `model`. With `adopt`, it has its memory too."""
        self.shard = shard
        self.owned = slice(0, size) if shard is None else slice(shard.start, shard.stop)
        self.values = model.reshape(-1) if adopt else np.empty(size, model.dtype, like=model)
        # One flag per member follows the gradients, so the collective that sums them also tells who used what.
        self.message = np.zeros(size + members, model.dtype, like=model)
        self.gradients, self.used = self.message[:size], self.message[size:]


class Slot(NamedTuple):
    bucket: Bucket
    member: int
    start: int
    stop: int
