"""Per-channel loops over [pixels, channels].

They walk along runs of whole pixels, so that they vectorise however few channels there are. Each row of `vectors` is a
per-channel vector, repeated to the length of a run.
"""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import fusing_loop
from dist_engine_ops.loops.pointers import after, pointer, release, row_of

RUNS_SUMMED = 8  # In the data's own precision, before that sum is widened.


@fusing_loop
def centred_sums(x: Array, y: Array, vectors: Array) -> Array:
    """The float64 sums of `x - vectors[0]` and of its product with `y - vectors[1]`, for each channel."""
    period, channels = vectors.shape[1], x.shape[1]
    sums, recent = np.zeros((2, period)), np.zeros((2, period), x.dtype)
    x_centre, y_centre, totals, products = row_of(vectors, 0), row_of(vectors, 1), row_of(recent, 0), row_of(recent, 1)
    for first in range(0, x.size, RUNS_SUMMED * period):
        for start in range(first, min(first + RUNS_SUMMED * period, x.size), period):
            x_run, y_run = after(pointer(x), start), after(pointer(y), start)
            for index in range(min(period, x.size - start)):
                centred = x_run[index] - x_centre[index]
                totals[index] += centred
                products[index] += centred * (y_run[index] - y_centre[index])
        for index in range(2 * period):
            pointer(sums)[index] += totals[index]
            totals[index] = 0
    result = np.zeros((2, channels))
    for row in range(2):
        for start in range(0, period, channels):
            for channel in range(channels):
                result[row, channel] += sums[row, start + channel]
    release(recent)
    return result


@fusing_loop
def affine(x: Array, output: Array, vectors: Array) -> None:
    period, centre, scale, shift = vectors.shape[1], row_of(vectors, 0), row_of(vectors, 1), row_of(vectors, 2)
    for start in range(0, x.size, period):
        x_run, output_run = after(pointer(x), start), after(pointer(output), start)
        for index in range(min(period, x.size - start)):
            output_run[index] = (x_run[index] - centre[index]) * scale[index] + shift[index]


@fusing_loop
def batch_norm_gradient(grad: Array, x: Array, result: Array, vectors: Array) -> None:
    period, mean, grad_mean = vectors.shape[1], row_of(vectors, 0), row_of(vectors, 1)
    slope, scale = row_of(vectors, 2), row_of(vectors, 3)
    for start in range(0, x.size, period):
        grad_run, x_run, result_run = (
            after(pointer(grad), start),
            after(pointer(x), start),
            after(pointer(result), start),
        )
        for index in range(min(period, x.size - start)):
            explained = grad_mean[index] + (x_run[index] - mean[index]) * slope[index]
            result_run[index] = (grad_run[index] - explained) * scale[index]
