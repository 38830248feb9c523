"""Fast per-channel sums and scalings of [batch, channels, *space], which the normalisations and biases are made of.

Centres and coefficients have a first axis of parts: 1 where the whole batch shares them, or else one for each sample.
"""

from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, channels_first, dense
from dist_engine_ops.tensor.layouts import channels_last

CENTRE_PIXELS = 31


class PixelRows:
    """Channels-last images, with their gradient if there is one."""

    def __init__(self, x: Array, grad: Array | None = None) -> None:
        self.x = channels_last(x)
        self.grad = self.x if grad is None else channels_last(grad)

    def rough_means(self, parts: int) -> Array:
        """Of a few pixels. Sums around them give the variance in one pass without cancellation."""
        pixels = self.x.reshape(parts, -1, self.x.shape[-1])
        few = pixels[:, :: pixels.shape[1] // CENTRE_PIXELS + 1]
        return np.add.reduce(few, 1) / max(few.shape[1], 1)

    def sums(self, centres: Array, grad_centres: Array) -> Array:
        """In float64, of the centred gradient and of its product with the centred images: [parts, 2, channels].

        Where there is no gradient, the images stand in for it.
        """
        loop, images = loops.normalization.centred_sums, rows(len(centres), self.grad, self.x)
        if len(centres) == 1:
            return threads.summed(loop, images, dense(grad_centres), dense(centres))
        return np.concatenate(threads.by_rows(loop, [*images, dense(grad_centres), dense(centres)]))

    def affine(self, coefficients: Array) -> Array:
        """`(x - centre) * slope + shift + grad * scale`, from [parts, 4, channels], or 3 without the last term."""
        result = np.empty_like(self.x)
        images = rows(len(coefficients), result, self.x, self.grad)
        if len(coefficients) == 1:
            threads.by_rows(loops.normalization.affine, images, coefficients)
        else:
            threads.by_rows(loops.normalization.affine, [*images, coefficients])
        return channels_first(result)


def rows(parts: int, *images: Array) -> list[Array]:
    """What threads divide: pixels where there is one part, and otherwise parts."""
    shape = (-1, images[0].shape[-1]) if parts == 1 else (parts, -1)
    return [each.reshape(shape) for each in images]


def channel_sums(x: Array) -> Array:
    zeros = np.zeros((1, x.shape[1]), x.dtype)
    return PixelRows(x).sums(zeros, zeros)[0, 0].astype(x.dtype)


def statistics(images: PixelRows, weight: Array, bias: Array, parts: int, members: int, epsilon: float) -> Any:
    """The coefficients that normalise each group of `members` channels, and its mean and variance for each."""
    centres = images.rough_means(parts)
    sums, sizes = images.sums(centres, centres), (images.x.size // centres.size, members)
    return loops.normalization.statistics(sums, centres, sizes, dense(weight), dense(bias), epsilon)


def normalize(x: Array, weight: Array, bias: Array, parts: int, members: int, epsilon: float) -> tuple[Array, ...]:
    coefficients, *moments = statistics(images := PixelRows(x), weight, bias, parts, members, epsilon)
    return images.affine(coefficients), *moments


def normalize_gradient(
    grad: Array, x: Array, weight: Array, mean: Array, variance: Array, members: int, epsilon: float
) -> tuple[Array, ...]:
    images = PixelRows(x, grad)
    sums, sizes = images.sums(mean, np.zeros(mean.shape, x.dtype)), (x.size // mean.size, members)
    coefficients, totals = loops.normalization.gradients(sums, mean, variance, sizes, dense(weight), epsilon)
    return images.affine(coefficients), *totals.astype(x.dtype)
