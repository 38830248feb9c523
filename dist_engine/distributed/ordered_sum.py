"""Summing the gradients of micro-batches in one fixed order, so that the bits do not depend on who computed which.

In round r, rank k computes micro-batch r * N + k. The owner of each range of a bucket adds the N contributions to its
total in rank order. That is the same left fold for any N. A rank with nothing to add sends zeros, which change no bit.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dist_engine.distributed.buckets import compact, store_sum
from dist_engine.distributed.reducer import Reducer
from dist_engine_ops.core.arrays import Array


def fold(total: Array, place: slice, pieces: Sequence[Array]) -> None:
    for piece in pieces:
        total[place] += piece


class OrderedSum:
    """One step's sum."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer
        reducer.prepare()
        self._totals = [np.zeros(b.ranges.stop - b.ranges.start, b.bucket.values.dtype) for b in reducer.buckets]
        self._used = [np.zeros_like(shared.bucket.used) for shared in reducer.buckets]
        self._sparse_rounds: list[Any] = []

    def add_round(self) -> None:
        """Take the gradients that each rank holds now, and clear them."""
        reducer = self._reducer
        for shared, total, used in zip(reducer.buckets, self._totals, self._used, strict=True):
            shared.pack()
            used += shared.bucket.used
            reducer.channel.visit_own_range(shared.bucket.gradients, shared.ranges.bounds, partial(fold, total))
        if reducer.sparse:
            self._sparse_rounds += reducer.channel.all_gather_object([compact(a.gradient) for a in reducer.sparse])
        for accumulator in (*reducer.sparse, *(each for shared in reducer.buckets for each in shared.accumulators)):
            accumulator.gradient = None

    def finish(self, factor: float) -> None:
        """Store `factor` times the sum as the parameters' gradients."""
        for shared, total, used in zip(self._reducer.buckets, self._totals, self._used, strict=True):
            bucket, ranges = shared.bucket, shared.ranges
            np.multiply(total, factor, out=bucket.gradients[ranges.start : ranges.stop])
            if bucket.shard is None:
                ranges.complete(bucket.gradients)
            bucket.used[:] = used
            shared.group.all_reduce(bucket.used)
            shared.unpack()
        for accumulator, parts in zip(self._reducer.sparse, zip(*self._sparse_rounds, strict=True), strict=True):
            store_sum(accumulator, parts, factor)
