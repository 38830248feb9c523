"""Resizing the middle axis of [outer, length, inner]."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def add_taps(x: Array, output: Array, targets: Array, sources: Array, weights: Array) -> None:
    for outer in range(len(x)):
        output[outer] = 0  # Part by part, so that it is still in the cache.
        for tap in range(len(weights)):
            target, source, weight = targets[tap], sources[tap], weights[tap]
            for inner in range(x.shape[2]):
                output[outer, target, inner] += weight * x[outer, source, inner]
