"""Ways to sum a bucket of gradients over the workers."""

from collections.abc import Callable, Sequence

import numpy as np

from dist_engine.base.bfloat16 import from_bfloat16, to_bfloat16
from dist_engine.base.ranges import even_bounds
from dist_engine.comm.communicator import Communicator
from dist_engine_ops.core.arrays import Array

# Replaces a flat array of gradients by its sum over the group, with the same bits on every rank.
BucketHook = Callable[[Array, Communicator], None]


def bfloat16_hook(gradients: Array, group: Communicator) -> None:
    """Halve the bytes on the wire. Sums are made in float32, so the error does not grow with the workers."""
    if gradients.dtype != np.float32 or group.size == 1:
        group.all_reduce(gradients)
        return
    halves = to_bfloat16(gradients)
    bounds = even_bounds(gradients.size, group.size)
    own = halves[bounds[group.rank] : bounds[group.rank + 1]]

    def add_up(place: slice, pieces: Sequence[Array]) -> None:
        own[place] = to_bfloat16(np.add.reduce([from_bfloat16(piece) for piece in pieces]))

    group.visit_own_range(halves, bounds, add_up)
    group.all_gather_ranges(halves, bounds)
    gradients[:] = from_bfloat16(halves)
