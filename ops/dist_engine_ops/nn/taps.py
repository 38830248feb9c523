"""A sparse matrix that is applied along one axis of images, as resizing and average pooling are."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Pair, channels_first
from dist_engine_ops.tensor.layouts import channels_last


class TapRanges(NamedTuple):
    """Each target has a range of taps and a scale, and each tap a source and a weight. Targets may share taps."""

    firsts: Array
    stops: Array
    sources: Array
    weights: Array
    scales: Array

    def apply(self, x: Array, axis: int) -> Array:
        """With the compiled loop, whose result is channels-last."""
        images = channels_last(x)
        outer, inner = images.shape[: axis - 1], images.shape[axis:]
        output = np.empty((*outer, len(self.firsts), *inner), x.dtype)
        divided = [each.reshape(math.prod(outer), -1, math.prod(inner)) for each in (images, output)]
        shared = *self[:3], self.weights.astype(x.dtype), self.scales.astype(x.dtype)
        threads.by_rows(loops.resizing.sum_taps, divided, *shared, work=x.size + output.size)
        return channels_first(output)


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
        ranges = TapRanges(self._bounds[:-1], self._bounds[1:], self.sources, self.weights, np.ones(self.lengths[1]))
        return ranges.apply(x, axis)
