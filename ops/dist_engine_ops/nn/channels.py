"""Fast per-channel sums and scalings of [batch, channels, *space], which the normalisations and biases are made of.

Centres and coefficients have a first axis of parts: 1 where the whole batch shares them, or else one for each sample.
"""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, channels_first, channels_last, dense

CENTRE_PIXELS = 31


def rows(images: Array, parts: int) -> Array:
    """What threads divide: pixels where there is one part, and otherwise parts."""
    return images.reshape(-1, images.shape[-1]) if parts == 1 else images.reshape(parts, -1)


def rough_means(images: Array, parts: int) -> Array:
    """Of a few pixels. Sums around them give the variance in one pass without cancellation."""
    pixels = images.reshape(parts, -1, images.shape[-1])
    few = pixels[:, :: pixels.shape[1] // CENTRE_PIXELS + 1]
    return np.add.reduce(few, 1) / max(few.shape[1], 1)


def centred_sums(x: Array, x_centres: Array | None, y: Array, y_centres: Array) -> Array:
    """The loop of this name, for channels-last images. None stands for centres of zero."""
    parts = len(y_centres)
    images = rows(x, parts), rows(y, parts)
    centres = np.zeros(y_centres.shape, x.dtype) if x_centres is None else x_centres, dense(y_centres)
    if parts == 1:
        return threads.summed(loops.normalization.centred_sums, images, *centres)
    return np.concatenate(threads.by_rows(loops.normalization.centred_sums, images + centres))


def channel_sums(x: Array) -> Array:
    images, zeros = channels_last(x), np.zeros((1, x.shape[1]), x.dtype)
    return centred_sums(images, zeros, images, zeros)[0, 0].astype(x.dtype)


def affine(x: Array, coefficients: Array, grad: Array | None = None) -> Array:
    """`(x - centre) * slope + shift + grad * scale` for channels-last images. The result is channels-first again."""
    result, parts = np.empty_like(x), len(coefficients)
    images = rows(result, parts), rows(x, parts), rows(x if grad is None else grad, parts)
    if parts == 1:
        threads.by_rows(loops.normalization.affine, images, coefficients)
    else:
        threads.by_rows(loops.normalization.affine, (*images, coefficients))
    return channels_first(result)


def normalize(x: Array, weight: Array, bias: Array, parts: int, members: int, epsilon: float) -> tuple[Array, ...]:
    """By the mean and variance of each group of `members` channels. Also returns those, as [parts, channels]."""
    images = channels_last(x)
    centres = rough_means(images, parts)
    sums, sizes = centred_sums(images, centres, images, centres), (x.size // centres.size, members)
    coefficients, *moments = loops.normalization.statistics(sums, centres, sizes, dense(weight), dense(bias), epsilon)
    return affine(images, coefficients), *moments


def normalize_gradient(
    grad: Array, x: Array, weight: Array, mean: Array, variance: Array, members: int, epsilon: float
) -> tuple[Array, ...]:
    images, grads = channels_last(x), channels_last(grad)
    sums, sizes = centred_sums(grads, None, images, mean), (x.size // mean.size, members)
    coefficients, totals = loops.normalization.gradients(sums, mean, variance, sizes, dense(weight), epsilon)
    return affine(images, coefficients, grads), *totals.astype(x.dtype)
