"""A sparse matrix that is applied along one axis of images, as resizing and average pooling are."""

import math
from functools import cached_property

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Pair, channels_first
from dist_engine_ops.tensor.layouts import channels_last


class Taps:
    """Each has a target, a source and a weight. They are sorted by target. `lengths` are the old and the new."""

    def __init__(self, targets: Array, sources: Array, weights: Array, lengths: Pair) -> None:
        order = targets.argsort(kind="stable")
        self.targets, self.sources, self.weights = targets[order], sources[order], weights[order]
        self.lengths = lengths
        self._bounds = self.targets.searchsorted(np.arange(lengths[1] + 1))

    @cached_property
    def transposed(self) -> "Taps":
        return Taps(self.sources, self.targets, self.weights, self.lengths[::-1])

    def apply(self, x: Array, axis: int) -> Array:
        """With the compiled loop, whose result is channels-last."""
        images = channels_last(x)
        outer, inner = images.shape[: axis - 1], images.shape[axis:]
        output = np.empty((*outer, self.lengths[1], *inner), x.dtype)
        divided = [each.reshape(math.prod(outer), -1, math.prod(inner)) for each in (images, output)]
        shared = self._bounds, self.sources, self.weights.astype(x.dtype)
        threads.by_rows(loops.resizing.sum_taps, divided, *shared, work=x.size + output.size)
        return channels_first(output)
