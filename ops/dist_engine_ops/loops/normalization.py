"""Per-channel loops over flat channels-last data. Each row of `vectors` is a per-channel vector, repeated."""

import numpy as np

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def centred_sums(x: Array, y: Array, vectors: Array, sums: Array) -> None:
    period, x_centre, y_centre, totals, products = vectors.shape[1], vectors[0], vectors[1], sums[0], sums[1]
    for start in range(0, len(x), period):
        x_row, y_row = x[start : start + period], y[start : start + period]
        for index in range(len(x_row)):
            centred = np.float64(x_row[index] - x_centre[index])
            totals[index] += centred
            products[index] += centred * np.float64(y_row[index] - y_centre[index])


@loop
def affine(x: Array, vectors: Array, output: Array) -> None:
    period, centre, scale, shift = vectors.shape[1], vectors[0], vectors[1], vectors[2]
    for start in range(0, len(x), period):
        x_row, output_row = x[start : start + period], output[start : start + period]
        for index in range(len(x_row)):
            output_row[index] = (x_row[index] - centre[index]) * scale[index] + shift[index]


@loop
def batch_norm_gradient(grad: Array, x: Array, vectors: Array, result: Array) -> None:
    period, mean, grad_mean, slope, scale = vectors.shape[1], vectors[0], vectors[1], vectors[2], vectors[3]
    for start in range(0, len(x), period):
        grad_row, x_row = grad[start : start + period], x[start : start + period]
        result_row = result[start : start + period]
        for index in range(len(x_row)):
            explained = grad_mean[index] + (x_row[index] - mean[index]) * slope[index]
            result_row[index] = (grad_row[index] - explained) * scale[index]
