"""Softmax cross-entropy over [rows, classes]."""

import math

import numpy as np

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import loop, summing_loop
from dist_engine_ops.loops.exponential import exp
from dist_engine_ops.loops.softmax import row_maximum


@summing_loop
def cross_entropy(logits: Array, labels: Array, ignore_index: int, losses: Array, probabilities: Array) -> None:
    rows, classes = logits.shape
    for row in range(rows):
        largest, total = row_maximum(logits, row), logits.dtype.type(0)
        for column in range(classes):
            weight = exp(logits[row, column] - largest)
            probabilities[row, column] = weight
            total += weight
        for column in range(classes):
            probabilities[row, column] /= total
        label = labels[row]
        # In float64, as this loop may reorder the sum and the logits can dwarf the loss.
        losses[row] = 0.0 if label == ignore_index else math.log(total) + np.float64(largest - logits[row, label])


@loop
def cross_entropy_gradient(grad: Array, probabilities: Array, labels: Array, ignore_index: int, result: Array) -> None:
    rows, classes = probabilities.shape
    for row in range(rows):
        counted, factor = labels[row] != ignore_index, grad[row]
        for column in range(classes):
            result[row, column] = probabilities[row, column] * factor if counted else grad.dtype.type(0)
        if counted:
            result[row, labels[row]] -= factor
