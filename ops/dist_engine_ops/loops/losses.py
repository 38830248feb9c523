"""Softmax cross-entropy over [rows, classes]."""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop
from dist_engine_ops.loops.pointers import row_of
from dist_engine_ops.loops.softmax import softmax_row


@loop
def cross_entropy(logits: Array, labels: Array, losses: Array, probabilities: Array, ignore_index: int) -> None:
    classes, one = logits.shape[1], logits.dtype.type(1)
    for row, label in enumerate(labels):
        largest, total = softmax_row(row_of(logits, row), classes, classes, one, row_of(probabilities, row))
        losses[row] = 0.0 if label == ignore_index else math.log(total) + np.float64(largest - logits[row, label])


@loop
def cross_entropy_gradient(probabilities: Array, grad: Array, labels: Array, result: Array, ignore_index: int) -> None:
    rows, classes = probabilities.shape
    for row in range(rows):
        counted, factor = labels[row] != ignore_index, grad[row]
        for column in range(classes):
            result[row, column] = probabilities[row, column] * factor if counted else grad.dtype.type(0)
        if counted:
            result[row, labels[row]] -= factor
