"""3x3 convolution by Winograd's minimal filtering, F(2x2, 3x3): 16 multiplications for four outputs, and not 36.

Each 4x4 patch of the input and each filter is transformed, they are multiplied element by element, and the sum over the
channels is transformed back. The transforms only add, subtract and halve, so rounding errors are like those of the
direct sum. Larger patches would save more, and lose a digit.
"""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Pair, Shape, channels_first, channels_last, dense
from dist_engine_ops.core.precision import rounds
from dist_engine_ops.nn.windows import Window

ALONG_ONE_AXIS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
FILTER_TRANSFORM = np.kron(ALONG_ONE_AXIS, ALONG_ONE_AXIS)
FLIPPED_TRANSFORM = FILTER_TRANSFORM[:, ::-1].copy()


def pays(window: Window, channels: int, images: Array) -> bool:
    """With few channels, transforming the images costs more than it saves. With few pixels, the filters do."""
    if (window.size, window.stride, window.dilation) != ((3, 3), (1, 1), (1, 1)):
        return False
    count, _, height, width = images.shape
    if rounds(images):  # The two algorithms round differently, so the batch's size must not choose between them.
        return 24 <= channels <= 2 * height * width
    return channels >= 12 and count * height * width >= 128


def work(y: Array, channels: int) -> int:
    return int(4 * y.size * channels // threads.PRODUCTS_PER_ELEMENT)


def convolve(x: Array, filters: Array, transposed: bool, bias: Array, padding: Pair, size: Shape) -> Array:
    y = np.empty((len(x), *size, len(bias)), x.dtype)
    shared = filters, transposed, bias, padding, rounds(x) or None
    threads.by_rows(loops.winograd.convolve, (channels_last(x), y), *shared, work=work(y, x.shape[1]))
    return channels_first(y)


def transformed(weight: Array, transform: Array) -> Array:
    return threads.product(transform, weight.reshape(-1, 9).T).reshape(16, *weight.shape[:2])


def forward(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    (top, _), (left, _) = window.padding
    bias = np.zeros(len(weight), x.dtype) if bias is None else dense(bias)
    return convolve(x, transformed(weight, FILTER_TRANSFORM), True, bias, (top, left), window.output_size(x.shape[2:]))


def transpose(y: Array, weight: Array, size: Shape, window: Window) -> Array:
    """A convolution too: with the filters flipped, and inputs and outputs exchanged."""
    (top, _), (left, _) = window.padding
    zeros = np.zeros(weight.shape[1], y.dtype)
    return convolve(y, transformed(weight, FLIPPED_TRANSFORM), False, zeros, (2 - top, 2 - left), size)


def correlation(x: Array, y: Array, window: Window) -> Array:
    (top, _), (left, _) = window.padding
    images = channels_last(x), channels_last(y)
    total = threads.summed(loops.winograd.correlate, images, (top, left), rounds(x) or None, work=work(y, x.shape[1]))
    return threads.product(total.reshape(16, -1).T, FILTER_TRANSFORM).reshape(-1, x.shape[1], 3, 3)
