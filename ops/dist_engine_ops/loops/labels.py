"""Scores at their labels."""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop
from dist_engine_ops.loops.exponential import exp
from dist_engine_ops.loops.pointers import row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import choose, filled, first_lanes, largest_lane, load_some, store_some, sum_of_lanes


@loop
def pick(scores: Array, labels: Array, picked: Array, ignore_index: int) -> None:
    """Scores are [outer, inner, classes] of any strides, and labels [outer, inner]."""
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


@loop
def mean_cross_entropy(logits: Array, labels: Array, probabilities: Array, ignore_index: int) -> float:
    """Of [rows, classes]."""
    classes, loss = logits.shape[1], 0.0
    for row in range(len(labels)):
        scores, weights = row_of(logits, row), row_of(probabilities, row)
        best, totals = filled(scores, -np.inf), filled(scores, 0)
        for column in range(0, classes, LANES):
            values = choose(first_lanes(classes - column), load_some(scores, column, classes - column), -np.inf)
            best = choose(values > best, values, best)
        largest = largest_lane(best)
        for column in range(0, classes, LANES):
            left = classes - column
            values = choose(first_lanes(left), exp(load_some(scores, column, left) - largest), 0)
            store_some(values, weights, column, left)
            totals += values
        total = sum_of_lanes(totals)
        inverse = filled(scores, 1) / total
        for column in range(0, classes, LANES):
            store_some(load_some(weights, column, classes - column) * inverse, weights, column, classes - column)
        if labels[row] != ignore_index:
            loss += math.log(total) + np.float64(largest - scores[labels[row]])
    return loss / len(labels)


@loop
def mean_cross_entropy_gradient(
    probabilities: Array, labels: Array, result: Array, grad: float, ignore_index: int
) -> None:
    share, zero = result.dtype.type(grad / len(labels)), result.dtype.type(0)
    for row in range(len(labels)):
        counts = labels[row] != ignore_index
        for column in range(result.shape[1]):
            result[row, column] = probabilities[row, column] * share if counts else zero
        if counts:
            result[row, labels[row]] -= share
