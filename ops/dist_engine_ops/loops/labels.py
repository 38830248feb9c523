"""Scores [outer, inner, classes] of any strides, at their labels [outer, inner]."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def pick(scores: Array, labels: Array, picked: Array, ignore_index: int) -> None:
    for outer in range(len(labels)):
        for inner in range(labels.shape[1]):
            if labels[outer, inner] != ignore_index:
                picked[outer, inner] = scores[outer, inner, labels[outer, inner]]


@loop
def put(scores: Array, labels: Array, values: Array, ignore_index: int) -> None:
    for outer in range(len(labels)):
        for inner in range(labels.shape[1]):
            if labels[outer, inner] != ignore_index:
                scores[outer, inner, labels[outer, inner]] = values[outer, inner]
